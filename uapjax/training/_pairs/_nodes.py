"""Training on some of each mesh's nodes."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from ..._host import Samples
from ...models import Operator
from ...spaces import Domain, Nodes, Pairs, Side, Space, each
from ._objective import Batch, batches_of

# From a mesh of more nodes than the first, a step draws as many as the second.
_LARGE, _DRAWN = 8192, 4096
# The samples that are drawn from in one go.
_AT_ONCE = 16


def has_large_meshes(data: Pairs) -> bool:
    return any(map(_is_large, each(data.domain.grid)))


def _is_large(domain: Domain) -> bool:
    return isinstance(domain, Nodes) and domain.count > _LARGE


class Draws:
    """Nodes drawn from large meshes: half by their weight, and half with equal chances.

    The draws are evenly spaced along a space-filling curve, which makes their integrals far less
    noisy than independent ones would. Their weights make up for their chances.
    """

    def __init__(self, data: Pairs) -> None:
        self.data, self.curves = data, {}
        for space, geometry in data.inputs:
            if _is_large(space.grid) and space.grid not in self.curves:
                self.curves[space.grid] = [_Curve(space, own) for own in geometry[:]]

    def pairs(self, rows: np.ndarray, generator: np.random.Generator) -> Pairs:
        """These samples, on nodes that are drawn anew."""
        drawn = {
            domain: [curves[row].drawn(generator.random()) for row in rows]
            for domain, curves in self.curves.items()
        }

        def taken(space: Space[Domain], samples: Samples) -> np.ndarray:
            if space.grid not in drawn:
                return samples[rows]
            nodes, weights = map(np.stack, zip(*drawn[space.grid], strict=True))
            values = samples[:][rows[:, None], nodes]
            if space.weighted:
                values[..., space.mesh] *= weights
            return values

        data = self.data
        return data.replace(
            x=data.domain.give([taken(*given) for given in data.inputs]),
            y=data.codomain.give([taken(*given) for given in data.targets]),
            domain=_smaller(data.domain),
            codomain=_smaller(data.codomain),
            weights=data.weights[rows],
            groups=None,
        )

    def batches(self, model: Operator, generator: np.random.Generator) -> Iterator[Batch]:
        while True:
            order = generator.permutation(max(len(self.data), _AT_ONCE)) % len(self.data)
            for rows in np.array_split(order, len(order) // _AT_ONCE):
                yield batches_of(model, self.pairs(rows, generator))


def _smaller(side: Side) -> Side:
    return side.with_factors(
        [own.on(own.grid.resized(_DRAWN)) if _is_large(own.grid) else own for own in side.factors]
    )


class _Curve:
    """One mesh's nodes in order along the curve, and their chances, summed up to each."""

    def __init__(self, space: Space[Domain], geometry: Float[np.ndarray, "nodes channels"]) -> None:
        nodes = np.flatnonzero(space.grid.present(geometry))
        self.nodes = nodes[_morton_order(geometry[nodes, : space.mesh])].astype(np.int32)
        weights = geometry[self.nodes, space.mesh] if space.weighted else np.ones(len(nodes))
        self.totals = np.r_[0, np.cumsum(weights / weights.sum(dtype=float) + 1 / len(nodes)) / 2]

    def drawn(self, shift: float) -> tuple[np.ndarray, np.ndarray]:
        """Some nodes, and for each one over the times that it is expected among them."""
        places = (np.arange(_DRAWN) + shift) / _DRAWN * self.totals[-1]
        i = np.searchsorted(self.totals[:-1], places, side="right") - 1
        return self.nodes[i], 1 / (_DRAWN * (self.totals[i + 1] - self.totals[i]))


def _morton_order(points: Float[np.ndarray, "nodes ndim"]) -> Int[np.ndarray, " nodes"]:
    """By ranks along each axis, so that a mesh's finest parts are told apart too."""
    bits = min(60 // points.shape[1], 12)
    ranks = np.empty(points.T.shape, np.int64)
    for own, t in zip(ranks, points.T, strict=True):
        own[:] = np.searchsorted(np.sort(t[:: 1 + len(t) // 2**bits]), t, side="right")
    codes = np.zeros(len(points), np.int64)
    for bit in reversed(range(bits)):
        for own in ranks:
            codes = 2 * codes + (own >> bit & 1)
    return np.argsort(codes)


def thin(model: Operator, batch: Batch, key: PRNGKeyArray) -> Batch:
    """Drop up to a third of each mesh's nodes, since a function is not its sampling."""
    first = each(batch.x)[0]
    draws = jax.random.uniform(key, (len(first), first.shape[1] + 1))
    present = model.domain.factors[0].grid.present(first)
    draws, rate = jnp.where(present, draws[:, 1:], 0), draws[:, :1] / 3
    dropped = (draws < jnp.minimum(rate, draws.max(axis=1, keepdims=True)))[..., None]
    drop = lambda u: jnp.where(dropped, jnp.nan, u) if u.ndim == dropped.ndim else u
    return Batch(jax.tree.map(drop, batch.x), jax.tree.map(drop, batch.y), batch.weights)
