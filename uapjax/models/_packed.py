"""A network from one field to another, made to serve any mix of quantities."""

import dataclasses
from collections.abc import Callable
from typing import Self

import jax

from ..spaces import Domain, Pairs, Several, Space, Where, each
from ._networks import AbstractNetwork, Domains, Fields, Rates
from ._node_packing import NodePacking
from ._operator import Operator
from ._packing import Packing, plain_pairs

# With numbers among the inputs, a batch grows to this many samples, or this many points.
_BATCH_WITH_NUMBERS, _CHEAP_POINTS = 32, 4096


class PackedNetwork(AbstractNetwork):
    """A network from one field to another, between any quantities."""

    network: AbstractNetwork
    packing: Packing

    def __call__(self, u: Fields, grid: Domains, onto: Several[Where | Domain]) -> Fields:
        inner, outer = self.packing.domains(grid, onto)
        packed = self.packing.pack(u, grid, inner)
        return self.packing.unpack(each(self.network(packed, inner, outer))[0], packed, outer, onto)

    def batch(self, u: Fields, grid: Domains, onto: Domains) -> Fields:
        inner, outer = self.packing.domains(grid, onto)
        packed = jax.vmap(lambda sample: self.packing.pack(sample, grid, inner))(u)
        v = self.network.batch(packed, inner, outer)
        return jax.vmap(lambda v, u: self.packing.unpack(v, u, outer, onto))(v, packed)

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
    plain, packing = as_plain(data, one_box)
    model = make(plain)
    if plain is data:
        return model
    return Operator.around(
        PackedNetwork(model.network, packing) if packing else model.network, data
    )


def as_plain(data: Pairs, one_box: bool) -> tuple[Pairs, Packing | None]:
    """Pairs with one real field on each side, and the packing of any several quantities into it."""
    inputs, targets = data.quantities
    several = not isinstance(data.domain, Space) or not isinstance(data.codomain, Space)
    if several or (one_box and bool(inputs[0].grid.ndim) != bool(targets[0].grid.ndim)):
        packing = (NodePacking if any(own.space.mesh for own in inputs) else Packing).of(data)
        return packing.pairs(data), packing
    if all(quantity.channels == quantity.space.channels for quantity in inputs + targets):
        return data, None
    (x,), (y,) = data.input_fields(), data.target_fields()
    return plain_pairs(data.loaded(), x, y, inputs[0].grid, targets[0].grid), None
