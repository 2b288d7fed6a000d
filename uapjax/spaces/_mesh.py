import dataclasses
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._errors import InputError, require_counts
from .._host import Samples, padded
from .._types import Indexed
from ._domain import AbstractDomain
from ._grid import Axis, Grid
from ._quadrature import estimated_weights


class Mesh(eqx.Module):
    """Scattered points with quadrature weights. A point of weight zero is only padding.

    Unlike a `Grid`, these are traced arrays, so each sample of a batch can have its own.
    """

    points: Float[Array, "nodes ndim"]
    weights: Float[Array, " nodes"]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Nodes(AbstractDomain):
    """Up to `count` points in some `dimensions`, which each sample chooses for itself.

    Their coordinates are the input's first channels, and a row of NaN is padding. In a network's
    integrals, each node weighs the volume around it, as measured on a lattice with `lattice` points
    along each axis. With none, all nodes weigh the same.
    """

    count: int
    dimensions: int
    lattice: int = 0
    axes: ClassVar[tuple[Axis, ...]] = ()

    def __post_init__(self) -> None:
        require_counts(count=self.count, dimensions=self.dimensions)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.count,)

    @property
    def weights(self) -> Float[np.ndarray, " count"]:
        return np.full(self.count, 1 / self.count)

    @property
    def coordinates(self) -> int:
        return self.dimensions

    def resized(self, *sizes: int) -> "Nodes":
        return Nodes(*sizes[:1], dimensions=self.dimensions, lattice=self.lattice)

    def stack(self, samples: Indexed, name: str) -> Samples:
        return padded(samples)

    def present(self, u: Float[Array | np.ndarray, "..."]) -> Bool[Array | np.ndarray, "..."]:
        place = u[..., : self.dimensions]
        return (place == place).all(axis=-1)

    def holding(self, sizes: tuple[int, ...], given: AbstractDomain | None, name: str) -> "Nodes":
        if given is not None and given.coordinates != self.dimensions:
            raise InputError(f"{name!r} lives on {self}, and not on {given}.")
        return self.resized(*sizes)

    def following(self, trained: AbstractDomain, given: AbstractDomain) -> "Nodes":
        return self.resized(given.size)

    def rounded_up(self, trained: AbstractDomain) -> "Nodes":
        """Node counts are rounded up, so that meshes of a new size seldom compile anew."""
        fits = self.count <= trained.size
        return self.resized(trained.size if fits else 2 ** self.count.bit_length())

    def locate(self, u: Float[Array, "nodes channels"], volume: float) -> Mesh:
        """The points and weights of one input, whose nodes stand for this volume."""
        present = self.present(u)
        points = jnp.where(present[:, None], u[:, : self.dimensions], 0)
        if not self.lattice:
            return Mesh(points, jnp.asarray(volume * present.astype(u.dtype) / present.sum()))
        wide = points.astype(jnp.promote_types(u.dtype, np.float32))
        weights = estimated_weights(wide, jnp.asarray(present), self.lattice)
        return Mesh(points, volume * weights.astype(u.dtype))

    def __str__(self) -> str:
        return f"{self.dimensions}-D meshes of up to {self.count} nodes"


Domain = Grid | Nodes
