"""The ways in which a closed form may compare inputs, and the coordinates that each gives."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ..._errors import InputError
from ..._host import in_chunks
from ...embeddings import AbstractEmbedding, Joint, Principal, Standardised
from ...spaces import Grid, Pairs, restrict, single

_COMPONENTS, _SCREENED_POINTS = 2048, 600
_SOBOLEV = ("L²", "H¹", "H²")


class Metric(NamedTuple):
    """Fields are compared with derivatives up to `order`, and each input is weighed by its gain.

    A lone vector is compared in its own units if `euclidean`, and otherwise standardised.
    """

    name: str
    gains: tuple[float, ...]
    order: int = 0
    euclidean: bool = False


class Inputs:
    """The inputs of some pairs. Metrics are screened on `some` of them, and on coarse grids."""

    def __init__(self, data: Pairs, some: np.ndarray) -> None:
        self.quantities = data.quantities[0]
        self.grids = [single(space, "A closed form").grid for space in data.domain.factors]
        self.fields = data.input_fields()
        self.coarse = [
            _coarse(x[some], grid) for x, grid in zip(self.fields, self.grids, strict=True)
        ]
        self._embedded = functools.cache(self._embed)

    def metrics(self, order: int | None) -> list[Metric]:
        longest = max(max(grid.shape, default=0) for grid in self.grids)
        if order not in (None, 0, 1, 2) or (order and not longest):
            raise InputError(f"`order` is 0, 1 or 2, and 0 for vector inputs; not {order}.")
        gains, first = (1.0,) * len(self.grids), self.quantities[0]
        if longest:
            orders = [k for k in range(3) if k < longest] if order is None else [order]
            return [Metric(_SOBOLEV[k], gains, k) for k in orders]
        one_unit = len(gains) == len(first.space.parts) == 1 and not first.scaling.scales
        euclidean = [Metric("Euclidean", gains, euclidean=True)] if one_unit else []
        return [Metric("standardised", gains), *euclidean]

    def coordinates(self, metric: Metric, screened: bool) -> Float[np.ndarray, "samples size"]:
        found = [z for _, z in self._parts(metric, screened)]
        return np.concatenate(found, axis=1) * self._gains(metric, found)

    def embedding(self, metric: Metric) -> AbstractEmbedding:
        parts, found = zip(*self._parts(metric, False), strict=True)
        gains = self._gains(metric, list(found))
        return Standardised(Joint(*parts), gains, 0 * gains) if parts[1:] else parts[0]

    def _parts(self, metric: Metric, screened: bool) -> list[tuple[Principal, np.ndarray]]:
        return [
            self._embedded(i, metric.order if grid.ndim else 0, metric.euclidean, screened)
            for i, grid in enumerate(self.grids)
        ]

    def _embed(
        self, i: int, order: int, euclidean: bool, screened: bool
    ) -> tuple[Principal, np.ndarray]:
        x, grid = self.coarse[i] if screened else (self.fields[i], self.grids[i])
        deviations = np.array(self.quantities[i].scaling.deviation)
        gains = deviations / (deviations.max() or 1) if euclidean else 1.0
        embedding = Principal.of(x, grid, _COMPONENTS, order, gains)
        return embedding, embedding.coordinates(x, grid).astype(float)

    def _gains(self, metric: Metric, found: list[np.ndarray]) -> Float[np.ndarray, " size"]:
        """At a gain of one, a number has as much variance as a channel of a field."""
        sizes = np.array([z.shape[1] for z in found])
        shares = np.square(metric.gains) * [quantity.channels for quantity in self.quantities]
        return np.repeat(np.sqrt(shares / shares.sum() * sizes.sum() / sizes), sizes)


def _coarse(x: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    coarse = grid.coarsened(_SCREENED_POINTS) if grid.ndim > 1 else grid
    if coarse == grid:
        return x, grid
    move = jax.jit(jax.vmap(lambda u: restrict(u, grid, coarse)))
    return in_chunks(move, x, 2**22 // x[0].size), coarse
