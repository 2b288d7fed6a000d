"""Arrays of samples that stay in their file."""

import contextlib
import contextvars
import copy
import functools
import math
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import PyTree

# An array is read whole up to this size, and in parts of this size when it is scanned.
MOST_LOADED, _PART = 2**28, 2**24
_is_regular = contextvars.ContextVar("regular picks", default=False)


class Stored:
    """An array whose samples are read when they are indexed, so that it can exceed memory.

    `read` takes distinct sample numbers in increasing order, and returns those samples. With
    `spans`, it can take a slice of their first axis too, such as a stretch of time.

    >>> squares = Stored(lambda rows: rows**2, 10**6)
    >>> squares[[3, 1, 3]].tolist(), len(squares.subset(np.s_[::2]))
    ([9, 1, 9], 500000)
    """

    def __init__(self, read: Callable[..., np.ndarray], count: int, *, spans: bool = False) -> None:
        first = read(np.zeros(1, int))
        self._read, self._rows, self.spans = read, np.arange(count), spans
        self._sample, self.dtype = first.shape[1:], first.dtype
        self.known: dict[Hashable, np.ndarray] = {}  # the results of a `survey`, by sample

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._sample)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, samples: Any) -> np.ndarray:
        rows, places = np.unique(wanted := self._rows[samples], return_inverse=True)
        if not rows.size:
            return np.empty((0, *self._sample), self.dtype)
        values = self._read(rows)
        return values if np.array_equal(rows, wanted) else values[places]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def window(self, samples: Any, span: slice) -> np.ndarray:
        """`self[samples][:, span]` for increasing samples, with no more read if that can be."""
        return self._read(self._rows[samples], span) if self.spans else self[samples][:, span]

    def subset(self, samples: Any) -> Self:
        """Some of the samples, still unread."""
        part = copy.copy(self)
        part._rows = self._rows[samples]
        part.known = {key: results[samples] for key, results in self.known.items()}
        return part

    def stored_order(self) -> np.ndarray:
        """The order of the samples that is quickest to read."""
        return np.argsort(self._rows)

    def map(self, function: Callable[[np.ndarray], np.ndarray], spans: bool = False) -> "Stored":
        """These samples after a function of any number of them; with `spans`, of any stretch."""
        most = max(1, 4 * _PART // max(1, math.prod(self._sample) * self.dtype.itemsize))

        def read(rows: np.ndarray, *span: slice) -> np.ndarray:
            # In pieces, since the results may be far smaller than their samples.
            groups = np.split(rows, range(most, len(rows), most))
            pieces = [function(self._read(group, *span)) for group in groups]
            return np.concatenate(pieces) if pieces[1:] else pieces[0]

        mapped = Stored(read, 0, spans=spans and self.spans)
        mapped._rows = self._rows
        return mapped


Samples = np.ndarray | Stored


def parts(samples: Samples, size: int | None = None) -> Iterator[np.ndarray]:
    """The samples in order, `size` bytes or a few megabytes at a time.

    Each part is read while the last is used.
    """
    count = max(1, (size or _PART) * len(samples) // max(samples.nbytes, 1))
    read = lambda start: samples[start : start + count]
    if isinstance(samples, np.ndarray):
        yield from map(read, range(0, len(samples), count))
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(read, 0)
        for start in range(count, len(samples), count):
            part, coming = coming.result(), pool.submit(read, start)
            yield part
        yield coming.result()


def mapped(
    function: Callable[[np.ndarray], np.ndarray], samples: Samples, spans: bool = False
) -> Any:
    """A function of each sample: applied now to an array, and on reading to a `Stored` one."""
    return samples.map(function, spans) if isinstance(samples, Stored) else function(samples)


def mapped_together(function: Callable[[PyTree], PyTree], samples: PyTree) -> PyTree:
    """As `mapped`, from a pytree of arrays to another. If any is `Stored`, all the results are."""
    leaves = jax.tree.leaves(samples)
    if not any(isinstance(leaf, Stored) for leaf in leaves):
        return function(samples)
    count = len(leaves[0])
    most = max(1, 4 * _PART * count // sum(leaf.nbytes for leaf in leaves))
    compute = lambda rows: function(jax.tree.map(lambda leaf: leaf[rows], samples))
    structure = jax.tree.structure(compute(np.zeros(1, int)))

    def read(leaf: int, rows: np.ndarray) -> np.ndarray:
        groups = np.split(rows, range(most, len(rows), most))
        return np.concatenate([jax.tree.leaves(compute(group))[leaf] for group in groups])

    results = [Stored(functools.partial(read, i), count) for i in range(structure.num_leaves)]
    return structure.unflatten(results)


def subset(samples: Samples, which: Any) -> Any:
    return samples.subset(which) if isinstance(samples, Stored) else samples[which]


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` indices: the same each time, and in no regular pattern."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def one_in(step: int, count: int) -> np.ndarray:
    """One in `step` of `count` indices. Every nth could miss a class, if the classes take turns."""
    return np.arange(0, count, step) if _is_regular.get() else spread(count, -(-count // step))


@contextlib.contextmanager
def regular_picks() -> Iterator[None]:
    """A block in which `one_in` takes every nth index, as in checkpoint format 1."""
    token = _is_regular.set(True)
    try:
        yield
    finally:
        _is_regular.reset(token)


def surveyed(*arrays: Samples, fewest: int, most: int | None = None) -> np.ndarray:
    """A `spread` of the samples of some arrays, which together take about one part's bytes."""
    count = len(arrays[0])
    room = max(_PART * count // max(sum(array.nbytes for array in arrays), 1), fewest)
    return spread(count, min(room, most or count))
