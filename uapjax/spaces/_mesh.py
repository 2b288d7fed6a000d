import dataclasses
import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._errors import InputError, SampleError, require_counts
from .._host import Samples, as_numbers, padded
from .._types import Indexed
from ._axis import Axis
from ._domain import AbstractDomain
from ._geometry import Geometry, check_features
from ._grid import Grid
from ._quadrature import estimated_weights

# Up to this many nodes, counts are rounded up to a power of two; beyond, by at most an eighth.
_SMALL = 2**15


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

    The first input on them is their geometry, in which a row of NaN is padding. Its channels are
    the coordinates; if `weighted`, the quadrature weight; and the `features` of `Geometry`.

    Without weights, each node weighs the volume around it, as measured on a lattice with `lattice`
    points along each axis; with no lattice either, all weigh the same. `queries` are points at
    which only targets lie.
    """

    count: int
    dimensions: int
    lattice: int = 0
    weighted: bool = False
    features: tuple[str, ...] = ()
    queries: bool = False
    axes: ClassVar[tuple[Axis, ...]] = ()

    def __post_init__(self) -> None:
        require_counts(count=self.count, dimensions=self.dimensions)
        check_features(self.features)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.count,)

    @property
    def weights(self) -> Float[np.ndarray, " count"]:
        return np.full(self.count, 1 / self.count)

    @property
    def coordinates(self) -> int:
        return self.dimensions

    @property
    def geometry_channels(self) -> int:
        return self.dimensions + self.weighted + sum(map(len, self.feature_channels.values()))

    @property
    def feature_channels(self) -> dict[str, range]:
        found, start = {}, self.dimensions + self.weighted
        for name in self.features:
            found[name] = range(start, start + (self.dimensions if name == "normal" else 1))
            start = found[name].stop
        return found

    def resized(self, *sizes: int) -> "Nodes":
        return dataclasses.replace(self, count=sizes[0])

    def as_array(self, sample: Any) -> Any:
        if not isinstance(sample, Geometry):
            return sample
        points, xp = sample.points, sample.points.__array_namespace__()
        if points.shape[1] != self.dimensions:
            raise InputError(f"Expected a {self.dimensions}-D mesh, not a {points.shape[1]}-D one.")
        columns = [points, sample.quadrature()] if self.weighted else [points]
        columns += sample.features(self.features).values()
        xp = jnp if any(isinstance(column, jax.Array) for column in columns) else xp
        columns = [xp.astype(own, points.dtype).reshape(len(points), -1) for own in columns]
        return xp.concat(columns, axis=1)

    def stack(self, samples: Indexed | Geometry, name: str) -> Samples:
        """A lone `Geometry` gives one sample. One that repeats in a row is converted only once."""
        if isinstance(samples, np.ndarray) and samples.dtype != object and samples.ndim > 1:
            return as_numbers(samples.reshape(*samples.shape[:2], -1), name)
        arrays, previous = [], None
        for i, sample in enumerate([samples] if isinstance(samples, Geometry) else iter(samples)):
            try:
                arrays.append(arrays[-1] if i and sample is previous else self.as_array(sample))
            except InputError as error:
                raise SampleError(f"Sample {i} of {name!r}: {error}", i) from None
            previous = sample
        return padded(arrays)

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
        if trained.size / 4 < self.count <= trained.size:
            return self.resized(trained.size)
        power = 1 << (self.count - 1).bit_length()
        step = power if self.count <= _SMALL else power // 16
        return self.resized(step * math.ceil(self.count / step))

    def locate(self, u: Float[Array, "nodes channels"], volume: float = 1.0) -> Mesh:
        """The points and weights of one input, whose nodes stand for this volume."""
        present = self.present(u)
        points = jnp.where(present[:, None], u[:, : self.dimensions], 0)
        if self.lattice and not self.weighted:
            wide = points.astype(jnp.promote_types(u.dtype, np.float32))
            weights = estimated_weights(wide, jnp.asarray(present), self.lattice)
            return Mesh(points, volume * weights.astype(u.dtype))
        weights = jnp.where(present, u[:, self.dimensions] if self.weighted else 1, 0)
        return Mesh(points, volume * weights.astype(u.dtype) / weights.sum())

    def values(self, u: Float[Array, "nodes channels"]) -> Float[Array, "nodes channels"]:
        """One input as layers may see it, with zero for NaN.

        The nodes' weights would tell how fine the mesh is, so the logarithm of their sum takes
        their place.
        """
        if self.weighted:
            volume = jnp.sum(jnp.where(self.present(u), u[:, self.dimensions], 0))
            u = u.at[:, self.dimensions].set(jnp.log(volume))
        return jnp.where(jnp.isnan(u), 0, u)

    def __str__(self) -> str:
        if self.queries:
            return f"up to {self.count} {self.dimensions}-D target points"
        extras = ("weights", *self.features) if self.weighted else self.features
        text = f"{self.dimensions}-D meshes of up to {self.count} nodes"
        return f"{text} ({', '.join(extras)})" if extras else text


Domain = Grid | Nodes
