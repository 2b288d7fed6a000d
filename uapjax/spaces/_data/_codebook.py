from typing import Annotated, Protocol, Self, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._errors import InputError
from ..._frozen import AbstractFrozen
from ..._host import in_chunks
from ..._types import Indexed, Numbers
from .._transform import as_float

_MOST_CLASSES = 4096


@runtime_checkable
class Embedding(Protocol):
    """What data needs of an `embeddings.AbstractEmbedding`, which this package cannot import."""

    def coordinates(self, samples: Indexed, /) -> np.ndarray: ...

    def images(self, samples: Indexed, /) -> np.ndarray: ...


class Codebook(AbstractFrozen):
    """A finite set of outputs, each with a code in ℓ².

    A model learns the codes, and predicts the word whose code is nearest; the first, in a tie.
    Class labels are the case of one-hot codes.
    """

    codes: Float[Array, "words size"]
    embedding: Embedding | None
    values: Array | None
    labels: tuple[str | float, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, words: Indexed, embedding: Embedding) -> Self:
        """Words of a quasi-Polish space (an array of them, or strings), coded by their images H."""
        codes = jnp.asarray(embedding.images(words))
        if isinstance(words[0], str):
            return cls(codes, embedding, None, tuple(map(str, np.asarray(words, object))))
        return cls(codes, embedding, as_float(np.asarray(words)), ())

    @classmethod
    def of_labels(cls, labels: Indexed) -> Self:
        """The classes that occur among these strings or whole numbers."""
        classes = np.unique(_flat(labels))
        if not 2 <= len(classes) <= _MOST_CLASSES:
            raise InputError(f"Expected from 2 to {_MOST_CLASSES} classes, not {len(classes)}.")
        return cls(jnp.eye(len(classes)), None, None, tuple(classes.tolist()))

    @property
    def words(self) -> np.ndarray:
        return np.asarray(self.labels if self.values is None else self.values)

    def encode(self, samples: Indexed) -> Float[np.ndarray, "samples size"]:
        """The codes of any targets. A label that is not in the book gets zeros."""
        if self.embedding is not None:
            return self.embedding.images(samples)
        return (_flat(samples)[:, None] == self.words).astype(np.float32)

    def nearest(self, code: Annotated[Numbers, "size"]) -> Int[Array, ""]:
        """The index of the nearest word."""
        return jnp.argmin(jnp.sum((self.codes - as_float(code)[None]) ** 2, axis=1))

    def indices(self, codes: Float[np.ndarray, "samples size"]) -> Int[np.ndarray, " samples"]:
        """`nearest` for many codes, a chunk at a time."""
        return in_chunks(lambda part: _nearest(self, part), codes, 2**22 // self.codes.size)


@eqx.filter_jit
def _nearest(codebook: Codebook, codes: Array) -> Array:
    return jax.vmap(codebook.nearest)(codes)


def _flat(labels: Indexed) -> np.ndarray:
    array = np.asarray(labels)
    array = array.astype(str) if array.dtype.kind in "OS" else array
    if (
        array.ndim == 0
        or array.size != len(array)
        or np.any(array != array)
        or np.ma.is_masked(labels)
    ):
        raise InputError(
            f"Expected one label for each sample, none NaN or masked; got shape {array.shape}."
        )
    return array.ravel()
