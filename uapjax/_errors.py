import inspect
import numbers
import types
from collections.abc import Callable, Collection, Mapping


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
        try:
            is_positive = bool(0 < value < float("inf"))
        except (TypeError, ValueError):
            raise misplaced(name, value, "a positive number") from None
        if not is_positive:
            raise InputError(f"`{name}` must be a positive number, not {value}.")


def require_counts(**values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, numbers.Integral) or value < 1:
            raise InputError(f"`{name}` must be a whole number from 1 up, not {value}.")


class ArgumentError(InputError, TypeError):
    """An argument is of the wrong kind, or has an unknown name."""


def misplaced(name: str, value: object, expected: str) -> ArgumentError:
    kind = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
    hint = " Pass its `.model`." if "model" in getattr(value, "__dict__", ()) else ""
    return ArgumentError(f"`{name}` must be {expected}; received {kind}.{hint}")


def require_kind(name: str, value: object, kind: type | types.UnionType, expected: str) -> None:
    """Refuse an argument of another kind. `expected` describes that in words."""
    if not isinstance(value, kind):
        raise misplaced(name, value, expected)


def require_callable(
    name: str, value: Callable, expected: str, *arguments: object, **keywords: object
) -> None:
    """Refuse what could not be called with these arguments. It is not called."""
    try:
        inspect.signature(value, follow_wrapped=False).bind(*arguments, **keywords)
    except TypeError:
        raise misplaced(name, value, expected) from None
    except ValueError:
        pass  # a function in C may have no signature


def require_known(options: Mapping[str, object], known: Collection[str]) -> None:
    if unknown := sorted(set(options) - set(known)):
        raise ArgumentError(f"There is no option {unknown[0]!r}; there are {', '.join(known)}.")
