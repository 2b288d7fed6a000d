"""Any mix of quantities as one field in and one field out, for a network that maps only those.

Fields on the network's box become its channels, and an input on the box's last axes is repeated
along the others. Numbers become constant channels, and are read back as means over the domain.
A field on any other domain counts as the numbers that are its principal components.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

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
from ._networks import AbstractNetwork, Domains, Fields, Rates
from ._operator import Operator

_COMPONENTS = 32
# A preset is shown at most this many values of the packed samples.
_MOST_VALUES, _FEWEST = 2**23, 32
# With numbers among the inputs, a batch grows to this many samples, or this many points.
_BATCH_WITH_NUMBERS, _CHEAP_POINTS = 32, 4096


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
        embeddings = [
            Principal.of(data.input_fields()[i], own, _COMPONENTS)
            if isinstance(own, Grid) and own.ndim and not own.lines_up(box)
            else None
            for i, own in enumerate(inputs)
        ]
        heads = [
            PODHead.of(data.target_fields()[i], own, _COMPONENTS)
            if isinstance(own, Grid) and own.ndim and not own.shares_box(box)
            else None
            for i, own in enumerate(targets)
        ]
        given = zip(heads, data.quantities[1], strict=True)
        outputs = tuple(head.size if head else quantity.channels for head, quantity in given)
        return cls(grid, _finest(box, targets) or grid, tuple(embeddings), tuple(heads), outputs)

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
        return _side_by_side(fields + numbers, grid)

    def unpack(self, v: Array, grid: Domain, onto: Several[Where | Domain]) -> Fields:
        """One sample's outputs, from the packed field on `grid`."""
        results = []
        shares = jnp.split(v, np.cumsum(self.outputs)[:-1], axis=-1)
        for share, where, head in zip(shares, each(onto), self.heads, strict=True):
            if head is not None:
                results.append(head(_mean(share, grid), where))  # pyright: ignore[reportArgumentType]
            elif isinstance(where, Grid) and not where.ndim:
                results.append(_mean(share, grid))
            else:
                results.append(interpolate(share, grid, where) if isinstance(grid, Grid) else share)  # pyright: ignore[reportArgumentType]
        return together(results)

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
            elif isinstance(quantity.grid, Grid) and quantity.grid != self.onto:
                move = lambda u, grid=quantity.grid: interpolate(u, grid, self.onto)  # pyright: ignore[reportArgumentType]
                field = in_chunks(jax.jit(jax.vmap(move)), field, 256)
            parts.append(np.broadcast_to(field, (len(x), *self.onto.shape, field.shape[-1])))
        own = zip(inputs, self.embeddings, strict=True)
        spatial = sum(q.channels for q, embedding in own if q.grid.ndim and embedding is None)
        y = np.concatenate(parts, axis=-1, dtype=x.dtype)
        own = zip(targets, self.heads, self.outputs, strict=True)
        numbers = sum(count for q, head, count in own if head or not q.grid.ndim)
        constants = x.shape[-1] - spatial, numbers
        return plain_pairs(data.loaded(most), x, y, self.grid, self.onto, constants)


def _box(inputs: Sequence[Domain], targets: Sequence[Domain]) -> Domain:
    """A target's domain, if the inputs have it or lie along it; otherwise the largest of all."""
    largest = lambda domains: max(domains, key=lambda domain: (domain.ndim, domain.size))
    fed = [t for t in targets if any(own.shares_box(t) or own.lines_up(t) for own in inputs)]
    return largest(fed or [*targets, *inputs])


def _finest(box: Domain, domains: Sequence[object]) -> Domain | None:
    own = [domain for domain in domains if isinstance(domain, Domain) and domain.shares_box(box)]
    return max(own, key=lambda domain: domain.size, default=None)


def _side_by_side(parts: Sequence[Array], grid: Domain) -> Array:
    return jnp.concat([jnp.broadcast_to(u, (*grid.shape, u.shape[-1])) for u in parts], axis=-1)


def _mean(v: Array, grid: Domain) -> Array:
    """By quadrature, over the points that are not padding."""
    weights = jnp.where(jnp.isnan(v), 0, jnp.asarray(grid.weights[..., None], v.dtype))
    axes = tuple(range(grid.ndim))
    return jnp.sum(weights * jnp.where(jnp.isnan(v), 0, v), axes) / jnp.sum(weights, axes)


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


class PackedNetwork(AbstractNetwork):
    """A network from one field to another, between any quantities."""

    network: AbstractNetwork
    packing: Packing

    def __call__(self, u: Fields, grid: Domains, onto: Several[Where | Domain]) -> Fields:
        inner, outer = self.packing.domains(grid, onto)
        v = self.network(self.packing.pack(u, grid, inner), inner, outer)
        return self.packing.unpack(each(v)[0], outer, onto)

    def batch(self, u: Fields, grid: Domains, onto: Domains) -> Fields:
        inner, outer = self.packing.domains(grid, onto)
        packed = jax.vmap(lambda sample: self.packing.pack(sample, grid, inner))(u)
        v = self.network.batch(packed, inner, outer)
        return jax.vmap(lambda sample: self.packing.unpack(sample, outer, onto))(v)

    @property
    def cancels(self) -> bool:
        return self.network.cancels

    @property
    def keeps_zeros(self) -> Several[bool]:
        return self.network.keeps_zeros

    @property
    def summary(self) -> str:
        return self.network.summary

    def chunk(self, grid: Domains) -> int:
        return self.network.chunk((*each(grid), self.packing.grid))

    def batch_size(self, grid: Domains, samples: int) -> int:
        """A sample shows one value of a number, however many points it has. So numbers make
        gradients noisy, and the batch grows for as long as it stays cheap."""
        usual = self.network.batch_size(self.packing.grid, samples)
        if all(own.ndim for own in each(grid)):
            return usual
        cheap = _CHEAP_POINTS // self.network.points(self.packing.grid)
        return max(usual, min(_BATCH_WITH_NUMBERS, 2 ** cheap.bit_length() // 2))

    def rates(self, samples: int, steps: float) -> Rates:
        return self.network.rates(samples, steps)

    def refinements(self) -> list[tuple[Self, float]]:
        finer = self.network.refinements()
        return [(dataclasses.replace(self, network=network), error) for network, error in finer]


def on_plain_pairs(make: Callable[[Pairs], Operator], data: Pairs, one_box: bool) -> Operator:
    """The operator for any data, from a function that needs one real field on each side.

    With `one_box`, the function cannot take plain numbers for a whole side either.
    """
    inputs, targets = data.quantities
    several = not isinstance(data.domain, Space) or not isinstance(data.codomain, Space)
    if several or (one_box and bool(inputs[0].grid.ndim) != bool(targets[0].grid.ndim)):
        packing = Packing.of(data)
        return Operator.around(PackedNetwork(make(packing.pairs(data)).network, packing), data)
    if all(quantity.channels == quantity.space.channels for quantity in inputs + targets):
        return make(data)
    (x,), (y,) = data.input_fields(), data.target_fields()
    plain = plain_pairs(data.loaded(), x, y, inputs[0].grid, targets[0].grid)
    return Operator.around(make(plain).network, data)
