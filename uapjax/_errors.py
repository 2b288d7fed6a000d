import numbers


class InputError(ValueError):
    """Data, a file or an argument cannot be used. The message names the cause and the remedy."""


class SampleError(InputError):
    """The cause lies in one sample, whose number a reader can turn into a file's name."""

    def __init__(self, message: str, sample: int = 0) -> None:
        super().__init__(message)
        self.sample = sample


def require_positive(**values: float) -> None:
    """Refuse any of the named arguments that is not a finite number above zero."""
    for name, value in values.items():
        if not 0 < value < float("inf"):
            raise InputError(f"`{name}` must be a positive number, not {value}.")


def require_counts(**values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, numbers.Integral) or value < 1:
            raise InputError(f"`{name}` must be a whole number from 1 up, not {value}.")
