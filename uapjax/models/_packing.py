"""Any mix of quantities as one field in and one field out, for a network that maps only those.

Fields on the network's box become its channels, and an input on the box's last axes is repeated
along the others. Numbers become constant channels, and are read back as means over the domain.
A field on any other domain counts as the numbers that are its principal components.
"""

from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._frozen import AbstractFrozen
from .._host import in_chunks
from ..embeddings import Principal
from ..heads import PODHead
from ..spaces import (
    Domain,
    Grid,
    Pairs,
    Scaling,
    Several,
    Space,
    Where,
    each,
    interpolate,
    restrict,
    together,
)
from ._networks import Domains, Fields

_COMPONENTS = 32
# A preset is shown at most this many values of the packed samples.
_MOST_VALUES, _FEWEST = 2**23, 32


class Packing(AbstractFrozen):
    """`grid` and `onto` are the packed domains in training. Each quantity has an entry in
    `embeddings` or `heads`, which is None unless it is a field on another domain."""

    grid: Domain
    onto: Domain
    embeddings: tuple[Principal | None, ...]
    heads: tuple[PODHead | None, ...]
    outputs: tuple[int, ...] = eqx.field(static=True)
    """The channels that each target has in the packed field."""

    @classmethod
    def of(cls, data: Pairs) -> Self:
        inputs, targets = (each(side.grid) for side in (data.domain, data.codomain))
        box = _box(inputs, targets)
        grid = _finest(box, inputs) or box
        return cls(grid, _finest(box, targets) or grid, *reductions(data, box))

    def domains(self, grids: Domains, onto: Several[Where | Domain]) -> tuple[Domain, Domain]:
        """The packed domains, for inputs and outputs at some resolution."""
        own = [where for where, head in zip(each(onto), self.heads, strict=True) if head is None]
        grid = _finest(self.grid, self._unembedded(each(grids))) or self.grid
        return grid, _finest(self.grid, own) or (grid if self.onto == self.grid else self.onto)

    def _unembedded(self, grids: Sequence[Domain]) -> list[Domain]:
        return [g for g, embedding in zip(grids, self.embeddings, strict=True) if embedding is None]

    def pack(self, u: Fields, grids: Domains, grid: Domain) -> Array:
        """One sample's inputs: the fields' channels, then the numbers."""
        fields, numbers = [], []
        for field, own, embedding in zip(each(u), each(grids), self.embeddings, strict=True):
            if embedding is not None and isinstance(own, Grid):
                numbers.append(embedding.functionals(field, own))
            elif isinstance(own, Grid) and own.ndim:
                fields.append(restrict(field, own, Grid(*grid.axes[-own.ndim :])))
            else:
                (fields if own.ndim else numbers).append(field)
        parts = self._joined(fields, grids) + numbers
        return jnp.concat([jnp.broadcast_to(u, (*grid.shape, u.shape[-1])) for u in parts], axis=-1)

    def _joined(self, fields: list[Array], grids: Domains) -> list[Array]:
        return fields

    def unpack(self, v: Array, u: Array, grid: Domain, onto: Several[Where | Domain]) -> Fields:
        """One sample's outputs, from the packed field `v` on `grid` that the packed `u` gave."""
        results = []
        shares = jnp.split(v, np.cumsum(self.outputs)[:-1], axis=-1)
        for share, where, head in zip(shares, each(onto), self.heads, strict=True):
            if head is not None:
                results.append(head(self._mean(share, u, grid), where))  # pyright: ignore[reportArgumentType]
            elif isinstance(where, Grid) and not where.ndim:
                results.append(self._mean(share, u, grid))
            else:
                results.append(self._moved(share, grid, where))
        return together(results)

    def _mean(self, v: Array, u: Array, grid: Any) -> Array:
        weights = jnp.asarray(grid.weights[..., None] / grid.weights.sum(), v.dtype)
        return jnp.sum(weights * v, tuple(range(grid.ndim)))

    def _moved(self, v: Array, grid: Any, where: Any) -> Array:
        return interpolate(v, grid, where)

    def _placed(self, fields: np.ndarray, grid: Any) -> np.ndarray:
        """Many samples of a target, on the packed domain."""
        if grid == self.onto:
            return fields
        return in_chunks(jax.jit(jax.vmap(lambda u: self._moved(u, grid, self.onto))), fields, 256)

    def pairs(self, data: Pairs) -> Pairs:
        """Some of the samples, packed and standardised, for a preset to be built on."""
        inputs, targets = data.quantities
        channels = sum(q.channels for q in inputs) + sum(self.outputs)
        most = max(_MOST_VALUES // (channels * max(self.grid.size, self.onto.size)), _FEWEST)
        pack = jax.jit(jax.vmap(lambda u: self.pack(u, data.domain.grid, self.grid)))
        x = in_chunks(pack, together(data.input_fields(most)), 256)
        parts = []
        for field, quantity, head in zip(
            data.target_fields(most), targets, self.heads, strict=True
        ):
            if head is not None or not quantity.grid.ndim:
                field = field if head is None else head.coefficients(field)
                field = np.expand_dims(field, tuple(range(1, 1 + self.onto.ndim)))
            else:
                field = self._placed(field, quantity.grid)
            parts.append(np.broadcast_to(field, (len(x), *self.onto.shape, field.shape[-1])))
        own = zip(inputs, self.embeddings, strict=True)
        given = sum(e.size if e else q.channels for q, e in own if e or not q.grid.ndim)
        y = np.concatenate(parts, axis=-1, dtype=x.dtype)
        own = zip(targets, self.heads, self.outputs, strict=True)
        numbers = sum(count for q, head, count in own if head or not q.grid.ndim)
        return plain_pairs(data.loaded(most), x, y, self.grid, self.onto, (given, numbers))


def reductions(data: Pairs, box: Domain) -> tuple[tuple, tuple, tuple[int, ...]]:
    """The `embeddings`, `heads` and `outputs` of a packing on this domain."""
    embeddings = [
        Principal.of(data.input_fields()[i], own, _COMPONENTS)
        if isinstance(own, Grid) and own.ndim and not own.lines_up(box)
        else None
        for i, own in enumerate(each(data.domain.grid))
    ]
    heads = [
        PODHead.of(data.target_fields()[i], own, _COMPONENTS)
        if isinstance(own, Grid) and own.ndim and not own.shares_box(box)
        else None
        for i, own in enumerate(each(data.codomain.grid))
    ]
    given = zip(heads, data.quantities[1], strict=True)
    outputs = tuple(head.size if head else quantity.channels for head, quantity in given)
    return tuple(embeddings), tuple(heads), outputs


def _box(inputs: Sequence[Domain], targets: Sequence[Domain]) -> Domain:
    """A target's domain, if the inputs have it or lie along it; otherwise the largest of all."""
    largest = lambda domains: max(domains, key=lambda domain: (domain.ndim, domain.size))
    fed = [t for t in targets if any(own.shares_box(t) or own.lines_up(t) for own in inputs)]
    return largest(fed or [*targets, *inputs])


def _finest(box: Domain, domains: Sequence[object]) -> Domain | None:
    own = [domain for domain in domains if isinstance(domain, Domain) and domain.shares_box(box)]
    return max(own, key=lambda domain: domain.size, default=None)


def plain_pairs(
    like: Pairs,
    x: np.ndarray,
    y: np.ndarray,
    grid: Domain,
    onto: Domain,
    constants: tuple[int, int] = (0, 0),
) -> Pairs:
    """Fields that are already standardised, as pairs that will not be scaled again."""
    return like.replace(
        x=x,
        y=y,
        domain=Space(grid, x.shape[-1], "last", like.domain.name, constants=constants[0]),
        codomain=Space(onto, y.shape[-1], "last", like.codomain.name, constants=constants[1]),
        scalings=tuple(Scaling.identity(u.shape[-1], u.dtype.name) for u in (x, y)),
        scales=[(), ()],
        embedding=None,
        codebook=None,
        words=None,
    )
