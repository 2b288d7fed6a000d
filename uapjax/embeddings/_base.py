import abc
import math
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .._errors import InputError
from .._frozen import AbstractFrozen
from .._host import as_floats, in_chunks
from .._types import AnyArray, Indexed
from ..spaces import Domain, Mesh

# How many numbers the samples of one chunk may expand to.
_CHUNK_VALUES = 2**22

# Where an input is sampled: a domain or None; for a `Joint`, a tuple with one for each part.
type Grids = PyTree[Domain | Mesh]


class AbstractEmbedding(AbstractFrozen):
    """The first `size` coordinates of a map H into the Hilbert cube {a : 0 ≤ aᵢ ≤ 1/i}.

    To write an embedding, define `size` and `functionals`. The functionals φᵢ are real-valued
    features of an input, which together should tell any two inputs apart. They are squashed into
    the cube by Hᵢ = (½ + arctan(φᵢ)/π) / i.
    """

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def functionals(self, x: PyTree, grid: Grids = None) -> Float[Array, " size"]:
        """The features φ(x) of one input.

        For a function, `grid` says where it is sampled. Give it if the shape alone is not enough.
        """

    def squash(self, phi: Array) -> Array:
        """An increasing map of the functionals into [0, 1]."""
        return 0.5 + jnp.arctan(phi) / jnp.pi

    def __call__(self, x: PyTree, grid: Grids = None) -> Float[Array, " size"]:
        return self.squash(self.functionals(x, grid)) / jnp.arange(1, self.size + 1)

    @property
    def truncation_bound(self) -> float:
        """A bound on the ℓ² norm of the coordinates that are left out: (Σ_{i > size} i⁻²)^½."""
        return math.sqrt(math.pi**2 / 6 - math.fsum(i**-2 for i in range(1, self.size + 1)))

    def stacked(self, samples: Indexed, grid: Grids = None) -> np.ndarray:
        """Stack many inputs into one array."""
        return as_floats(samples, "x")

    def coordinates(
        self, samples: Indexed, grid: Grids = None
    ) -> Float[np.ndarray, "samples size"]:
        """The features φ(x) of many inputs, before they are squashed into the cube."""
        x = self.stacked(samples, grid)
        chunk = _CHUNK_VALUES // (x[0].size * min(self.size, 16) + self.size)
        return in_chunks(lambda part: _mapped(self, part, grid), x, chunk)

    def images(self, samples: Indexed) -> Float[np.ndarray, "samples size"]:
        """The points H(x) in the cube, for many inputs."""
        squashed = np.asarray(jax.vmap(self.squash)(jnp.asarray(self.coordinates(samples))))
        return squashed / np.arange(1, self.size + 1, dtype=squashed.dtype)


@eqx.filter_jit
def _mapped(embedding: AbstractEmbedding, x: PyTree, grid: Grids) -> Array:
    return jax.vmap(lambda sample: embedding.functionals(sample, grid))(x)


class Joint(AbstractEmbedding):
    """An embedding of tuples, such as (field, parameters), with one embedding for each item."""

    parts: tuple[AbstractEmbedding, ...]

    def __init__(self, *parts: AbstractEmbedding) -> None:
        self.parts = parts

    @staticmethod
    def of(parts: Sequence[AbstractEmbedding]) -> AbstractEmbedding:
        """A `Joint` of the parts, or the part itself if there is only one."""
        return Joint(*parts) if len(parts) > 1 else parts[0]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def _paired(self, x: Sequence | AnyArray) -> list[tuple[AbstractEmbedding, PyTree]]:
        if len(x) != len(self.parts):
            raise InputError(
                f"Each input must be a tuple of {len(self.parts)} parts, not {len(x)}."
            )
        return list(zip(self.parts, x, strict=True))

    def functionals(self, x: Sequence | AnyArray, grid: Grids = None) -> Float[Array, " size"]:
        grids = grid if isinstance(grid, tuple) else [None] * len(self.parts)
        given = zip(self._paired(x), grids, strict=True)
        return jnp.concat([part.functionals(item, own) for (part, item), own in given])

    def squash(self, phi: Array) -> Array:
        pieces = jnp.split(phi, np.cumsum([part.size for part in self.parts])[:-1])
        return jnp.concat([part.squash(piece) for part, piece in self._paired(pieces)])

    def coordinates(
        self, samples: Indexed, grid: Grids = None
    ) -> Float[np.ndarray, "samples size"]:
        columns = self._paired(list(zip(*samples, strict=True)))
        return np.concatenate([part.coordinates(list(items)) for part, items in columns], axis=1)


def unseparated(
    embedding: AbstractEmbedding, samples: Sequence | AnyArray, tolerance: float = 1e-6
) -> list[tuple[int, int]]:
    """Find distinct samples that the embedding maps to almost the same point.

    Returns pairs of indices whose images under H are within `tolerance` in ℓ². No model on this
    embedding can tell those samples apart, so give it more coordinates. Each sample is paired only
    with its nearest such neighbour.
    """
    from scipy.spatial import KDTree

    def content(x: PyTree) -> tuple:
        return tuple((np.shape(a), np.asarray(a).tobytes()) for a in jax.tree.leaves(x))

    distinct = np.array(
        sorted({content(x): i for i, x in reversed(list(enumerate(samples)))}.values())
    )
    images = embedding.images(samples)[distinct]
    near = np.asarray(KDTree(images).query(images, k=2, distance_upper_bound=tolerance)[1])
    pairs = {
        (min(i, j), max(i, j)) for i, row in enumerate(near) for j in row if i != j < len(images)
    }
    return sorted((int(distinct[i]), int(distinct[j])) for i, j in pairs)
