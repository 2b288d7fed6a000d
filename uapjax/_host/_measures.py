"""Results for each sample, of which a `Stored` array can give many from one reading."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ._stored import Samples, Stored, parts
from ._threads import in_threads

# A measure takes several passes over each block, which is quick if it fits the processor's cache.
CACHED = 2**19
# NumPy releases the interpreter's lock, and this many threads keep up with one that reads.
_THREADS = 3


class Measure(NamedTuple):
    """A function that gives a row for each of any samples. Equal keys promise equal results."""

    key: Hashable
    function: Callable[[np.ndarray], np.ndarray]


def survey(samples: Stored, measures: Sequence[Measure]) -> None:
    """Take these measures in one reading. The array and its later subsets remember the results."""
    results = _taken(samples, [measure.function for measure in measures])
    samples.known = samples.known | dict(zip([own.key for own in measures], results, strict=True))


def remembered(samples: Samples, measure: Measure) -> np.ndarray | None:
    """The results, if a `survey` has taken this measure."""
    return samples.known.get(measure.key) if isinstance(samples, Stored) else None


def measured(samples: Samples, measure: Measure) -> np.ndarray:
    """The results, with no reading if they are remembered."""
    known = remembered(samples, measure)
    return by_sample(measure.function, samples) if known is None else known


def by_sample(function: Callable[[np.ndarray], np.ndarray], samples: Samples) -> np.ndarray:
    """A function that gives a short row for each sample, on several threads."""
    return _taken(samples, [function])[0]


def _taken(samples: Samples, functions: Sequence[Callable]) -> list[np.ndarray]:
    def on_part(part: np.ndarray) -> list[list[np.ndarray]]:
        return [[function(block) for function in functions] for block in parts(part, CACHED)]

    order = slice(None)
    if isinstance(samples, Stored):
        order = samples.stored_order()
        samples = samples.subset(order)
    threads = 1 if samples.nbytes <= CACHED else _THREADS
    blocks = [block for part in in_threads(on_part, parts(samples), threads) for block in part]
    results = [np.concatenate(pieces) for pieces in zip(*blocks, strict=True)]
    for result in results:
        result[order] = result.copy()
    return results
