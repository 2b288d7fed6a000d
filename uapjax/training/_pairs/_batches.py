"""A user's own loader, as the samples of a task."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from ..._errors import InputError, require_kind
from ...models import Operator
from ...spaces import Pairs, Product
from .._selection._hashes import hashes
from .._selection._splitting import without
from ._objective import Batch, batches_of


@dataclasses.dataclass(frozen=True)
class Batches:
    """A user's iterable of (x, y), and the hashes of the pairs that must not be trained on."""

    source: Iterable[Mapping | Sequence]
    held: np.ndarray

    @classmethod
    def without(cls, source: Iterable[Mapping | Sequence], *unseen: Pairs) -> Self:
        if not hasattr(source, "__getitem__"):
            require_kind("batches", source, Iterable, "a loader, or any iterable of (x, y)")
        held = [hashes(pairs) for pairs in unseen if len(pairs)]
        return cls(source, np.concatenate([np.zeros(0, np.uint64), *held]))

    def encoded(self, model: Operator, like: Pairs) -> Iterator[Batch]:
        """Its batches, from the start again whenever it ends."""
        for rounds in itertools.count():
            found = False
            for batch in self.source:
                if len(pairs := without(like.like(*_sides(batch, like)), self.held)):
                    found = True
                    yield batches_of(model, pairs)
            if not found and not rounds:
                raise InputError("`batches` gave no samples other than those that are held out.")
            if not found:
                return


def _sides(batch: Mapping | Sequence, like: Pairs) -> Sequence:
    if isinstance(batch, Mapping):
        sides = like.domain, like.codomain
        return [side.give(Product(side.factors).take(batch)) for side in sides]
    if len(batch) != 2:
        raise InputError("Each batch must be (x, y), or a dictionary with those keys.")
    return batch
