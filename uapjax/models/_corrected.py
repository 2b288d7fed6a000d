"""A trained network, made to serve quantities that it was not trained on."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..spaces import Domain, Several, Where, each, together
from ._known_mesh import KnownMesh
from ._networks import AbstractNetwork, Domains, Fields, Rates

_Places = Several[Where | Domain]


class Wire(NamedTuple):
    """The source of one standardised channel. If it is not `live`, the channel is zero."""

    quantity: int
    channel: int
    live: bool


class Rewired(AbstractNetwork):
    """A network whose channels are found among those of other quantities.

    `inputs` has wires for each of the network's own inputs, from the inputs that are given.
    `outputs` has wires for each output that is wanted, from the network's own. `homes` says in
    which of the wanted outputs each of its own lies.
    """

    network: AbstractNetwork
    inputs: tuple[tuple[Wire, ...], ...] = eqx.field(static=True)
    outputs: tuple[tuple[Wire, ...], ...] = eqx.field(static=True)
    homes: tuple[int, ...] = eqx.field(static=True)

    def __call__(self, u: Fields, grid: Domains, onto: _Places) -> Fields:
        return self._through(self.network, u, grid, onto, ())

    def batch(self, u: Fields, grid: Domains, onto: Domains) -> Fields:
        return self._through(self.network.batch, u, grid, onto, each(u)[0].shape[:1])

    def _arguments(self, u: Fields, grid: Domains, onto: _Places) -> tuple:
        """As the network takes them."""
        inputs, grids = [], []
        for wires in self.inputs:
            # A product keeps any NaN, which marks the padding of a mesh.
            channels = [each(u)[w.quantity][..., w.channel] * float(w.live) for w in wires]
            inputs.append(jnp.stack(channels, axis=-1))
            grids.append(each(grid)[wires[0].quantity])
        places = [each(onto)[home] for home in self.homes]
        return together(inputs), together(grids), together(places)

    def _through(
        self, network: Callable, u: Fields, grid: Domains, onto: _Places, samples: tuple[int, ...]
    ) -> Fields:
        v, outputs = each(network(*self._arguments(u, grid, onto))), []
        for wires, where in zip(self.outputs, each(onto), strict=True):
            points = where.shape if isinstance(where, Domain) else np.shape(where)[:1]
            zero = jnp.zeros((*samples, *points), v[0].dtype)
            channels = [v[w.quantity][..., w.channel] if w.live else zero for w in wires]
            outputs.append(jnp.stack(channels, axis=-1))
        return together(outputs)

    @property
    def cancels(self) -> bool:
        return self.network.cancels

    @property
    def known_meshes(self) -> tuple[KnownMesh, ...]:
        return tuple(
            KnownMesh(self.inputs[mesh.input][0].quantity, mesh.count, mesh.points)
            for mesh in self.network.known_meshes
        )

    def known_points(self, u: Fields, grid: Domains, onto: Domains) -> tuple[Array, ...]:
        return self.network.known_points(*self._arguments(u, grid, onto))

    @property
    def summary(self) -> str:
        return self.network.summary

    def points(self, grid: Domains) -> int:
        return self.network.points(grid)

    def chunk(self, grid: Domains) -> int:
        return self.network.chunk(grid)

    def batch_size(self, grid: Domains, samples: int) -> int:
        return self.network.batch_size(grid, samples)

    def rates(self, samples: int, steps: float) -> Rates:
        return self.network.rates(samples, steps)

    def refinements(self) -> list[tuple[Self, float]]:
        finer = self.network.refinements()
        return [(dataclasses.replace(self, network=network), error) for network, error in finer]


class Corrected(AbstractNetwork):
    """base(u) + sizes × correction(u, base(u)), with a size for each channel of each target.

    After the inputs, the correction receives the base's outputs for the targets that are `shown`.
    It gets them on `domains`, which are the targets' in training, wherever the result is wanted.
    """

    base: AbstractNetwork
    correction: AbstractNetwork
    sizes: tuple[tuple[float, ...], ...] = eqx.field(static=True)
    shown: tuple[int, ...] = eqx.field(static=True)
    domains: tuple[Domain, ...]

    def __call__(self, u: Fields, grid: Domains, onto: _Places) -> Fields:
        return self._through(self.base, self.correction, u, grid, onto)

    def batch(self, u: Fields, grid: Domains, onto: Domains) -> Fields:
        return self._through(self.base.batch, self.correction.batch, u, grid, onto)

    def _through(
        self, base: Callable, correction: Callable, u: Fields, grid: Domains, onto: _Places
    ) -> Fields:
        v, places, is_moved = each(base(u, grid, onto)), list(each(onto)), False
        for i in self.shown:
            is_same = isinstance(places[i], Domain) and places[i] == self.domains[i]
            if not (is_same or self.domains[i].coordinates):  # a mesh is always the sample's own
                places[i], is_moved = self.domains[i], True
        guesses = each(base(u, grid, together(places))) if is_moved else v
        inputs = [*each(u), *(guesses[i] for i in self.shown)]
        grids = [*each(grid), *(places[i] for i in self.shown)]
        changes = each(correction(together(inputs), together(grids), onto))
        return together(list(map(_sum, v, changes, self.sizes)))

    @property
    def cancels(self) -> bool:
        return self.base.cancels or self.correction.cancels

    @property
    def known_meshes(self) -> tuple[KnownMesh, ...]:
        return self.correction.known_meshes or self.base.known_meshes

    def known_points(self, u: Fields, grid: Domains, onto: Domains) -> tuple[Array, ...]:
        part = self.correction if self.correction.known_meshes else self.base
        return part.known_points(u, grid, onto)

    @property
    def summary(self) -> str:
        return ", ".join(filter(None, [self.base.summary, "with a correction"]))

    def points(self, grid: Domains) -> int:
        return max(self.base.points(grid), self.correction.points(grid))

    def chunk(self, grid: Domains) -> int:
        return min(self.base.chunk(grid), self.correction.chunk(grid))

    def batch_size(self, grid: Domains, samples: int) -> int:
        return self.correction.batch_size(grid, samples)

    def rates(self, samples: int, steps: float) -> Rates:
        """Those of the part that needs the lower rate."""
        both = self.base.rates(samples, steps), self.correction.rates(samples, steps)
        return min(both, key=lambda rates: rates.rate)

    def refinements(self) -> list[tuple[Self, float]]:
        finer = self.base.refinements()
        return [(dataclasses.replace(self, base=network), error) for network, error in finer]


def _sum(guess: Array, change: Array, sizes: tuple[float, ...]) -> Array:
    return guess + np.array(sizes, change.dtype, ndmin=change.ndim) * change
