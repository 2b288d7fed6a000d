import abc
import math
from typing import Any, Self

import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from .._errors import InputError
from .._host import Samples
from ._axis import Axis


class AbstractDomain(abc.ABC):
    """Where a quantity has its values: a `Grid` or `Sphere`, `Nodes`, or `Grid()` for numbers.

    A domain is static, and says how an array's axes are read. Interpolation, restriction, bases
    and the filling of gaps work along its `axes`, of which only a grid has any.
    """

    axes: tuple[Axis, ...]

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The lengths of the array axes that run through its points."""

    @property
    @abc.abstractmethod
    def weights(self) -> Float[np.ndarray, "*shape"]:
        """Each point's weight in an integral."""

    @property
    @abc.abstractmethod
    def coordinates(self) -> int:
        """How many of an input's first channels say where its points are; 0 if they are fixed."""

    @abc.abstractmethod
    def resized(self, *sizes: int) -> Self:
        """The same domain with other numbers of points."""

    @abc.abstractmethod
    def stack(self, samples: PyTree, name: str) -> Samples:
        """A user's samples as one array of floats."""

    @abc.abstractmethod
    def present(self, u: Float[Array | np.ndarray, "..."]) -> Bool[Array | np.ndarray, "..."]:
        """Which points of these input fields exist, as opposed to being padding."""

    @abc.abstractmethod
    def holding(self, sizes: tuple[int, ...], given: "AbstractDomain | None", name: str) -> Self:
        """The domain of a sample of `name` with these sizes: `given`, checked, or this resized."""

    @abc.abstractmethod
    def following(self, trained: "AbstractDomain", given: "AbstractDomain") -> Self:
        """This domain of outputs, refined as the inputs' was from `trained` to `given`."""

    def as_array(self, sample: Any) -> Any:
        """One sample as an array, if a user may give it in another form too."""
        return sample

    def rounded_up(self, trained: "AbstractDomain") -> Self:
        """The domain to compile for, in place of this one, if padding can make up the rest."""
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sample_axes(self) -> tuple[int, ...]:
        """The axes of many samples to pool in a statistic for each place."""
        return (0, 1) if self.coordinates else (0,)

    def shares_box(self, other: "AbstractDomain") -> bool:
        """Whether functions on the two are functions of the same variables."""
        outline = lambda d: (d.ndim, d.coordinates, [axis.bounds for axis in d.axes])
        return self.ndim > 0 and outline(self) == outline(other)

    def lines_up(self, other: "AbstractDomain") -> bool:
        """Whether this is a grid of the last variables of the other, at any resolution."""
        own = [axis.bounds for axis in self.axes]
        return bool(own) and own == [axis.bounds for axis in other.axes[-len(own) :]]

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse an array shape that does not start with this domain's."""
        if shape[: self.ndim] != self.shape:
            raise InputError(
                f"Expected one function on a grid of shape {self.shape}, but received an array of "
                f"shape {shape}. Grid axes come first; use jax.vmap for a batch."
            )
