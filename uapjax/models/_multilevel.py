"""A network on several grids, for fields with detail as fine as their grid."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..composition import Stack, iterate
from ..neurons import Dense, Layer
from ..spaces import Grid, Where, interpolate, restrict
from ._cells import displaced, fold, unfold
from ._conditioning import Conditioning
from ._networks import AbstractNetwork, Domains, Rates

# The share of its axis that a displacement of one spans.
_REACH = 1 / 16
# The length of run that the rates were tuned for.
_USUAL_STEPS = 6000


class Level(eqx.Module):
    """`blocks` on one grid, followed by the layer `last`. Numbers may condition them all."""

    grid: Grid
    blocks: Stack
    last: Callable[..., Array]
    conditioning: Conditioning | None

    def given(self, numbers: Array) -> tuple[Stack, Callable[..., Array]]:
        if self.conditioning is None:
            return self.blocks, self.last
        return self.conditioning.applied(self.blocks, self.last, numbers)


class MultilevelNetwork(AbstractNetwork):
    """Gated blocks on ever coarser grids, and a learned displacement of the input.

    The input is moved to the `hidden` grid, and padded so that its axes halve evenly. Each of the
    `levels` has half the points of the grid before it along each axis, and takes patches of that
    grid as channels, so that no detail is lost. `down` has the layer into each level. Work starts
    on the last level, and each adds its result to the one before.

    From its features h, the first level finds displacements `shifts(h)`, and reads the input at
    those places, through `readers`, before each of its blocks. The output is a sum of the displaced
    inputs, with weights that vary from point to point, and of a field of its own.
    """

    hidden: Grid
    down: tuple[Layer, ...]
    levels: tuple[Level, ...]
    shifts: Dense
    readers: Stack
    mixing: Dense

    def __call__(self, u: Float[Array, "... inputs"], grid: Grid, onto: Where) -> Array:
        return interpolate(self._on_hidden(u[..., None, :], grid)[..., 0, :], self.hidden, onto)

    def batch(self, u: Float[Array, "batch ... inputs"], grid: Grid, onto: Grid) -> Array:
        v = self._on_hidden(jnp.moveaxis(u, 0, -2), grid)
        return jnp.moveaxis(interpolate(v, self.hidden, onto), -2, 0)

    def _on_hidden(self, u: Float[Array, "... samples inputs"], grid: Grid) -> Array:
        top = self.levels[0]
        count = top.conditioning.count if top.conditioning else 0
        u, numbers = jnp.split(u, [u.shape[-1] - count], axis=-1)
        u, numbers = restrict(u, grid, self.hidden), numbers[(0,) * grid.ndim]
        margins = [(0, 2 * n - size) for n, size in zip(top.grid.shape, u.shape, strict=False)]
        u = jnp.pad(u, [*margins, (0, 0), (0, 0)], "edge")
        h = self._through_coarse_levels(self._lifted(u, numbers), numbers)
        blocks, head = top.given(numbers)
        for reader, block in zip(self.readers, blocks, strict=True):
            h = block(h + reader(fold(self._displaced(u, h))), top.grid)
        copies = jnp.concat([u, self._displaced(u, h)], axis=-1)
        gains, own = jnp.split(unfold(head(h)), [copies.shape[-1]], axis=-1)
        v = own + self.mixing((1 + gains) * copies)
        return v[tuple(map(slice, self.hidden.shape))]

    def _lifted(self, u: Array, numbers: Array) -> Array:
        grid, patches = self.levels[0].grid, fold(u)
        places = jnp.asarray(grid.positions(grid.points), u.dtype)[..., None, :]
        extras = [
            jnp.broadcast_to(a, (*patches.shape[:-1], a.shape[-1])) for a in (numbers, places)
        ]
        return self.down[0](jnp.concat([patches, *extras], axis=-1))

    def _through_coarse_levels(self, h: Array, numbers: Array) -> Array:
        features = [h]
        for layer in self.down[1:]:
            features.append(layer(fold(features[-1])))
        h = features.pop()
        for level in reversed(self.levels[1:]):
            blocks, up = level.given(numbers)
            h = features.pop() + unfold(up(iterate(blocks, h, len(blocks), level.grid)))
        return h

    def _displaced(self, u: Array, h: Array) -> Array:
        """Copies of the input side by side, each read at its own displacement."""
        patches = self.levels[0].grid
        cells = patches.resized(*u.shape[:-2])
        shifts = interpolate(self.shifts(h), patches, cells)
        shifts = shifts.reshape(*shifts.shape[:-1], -1, cells.ndim)
        reach = jnp.array(cells.shape, shifts.dtype, ndmin=shifts.ndim) * _REACH
        copies = displaced(u, reach * shifts, cells)
        return copies.reshape(*copies.shape[:-2], -1)

    @property
    def summary(self) -> str:
        sizes = ("×".join(map(str, level.grid.shape)) for level in self.levels)
        return f"hidden grid {self.hidden}, levels {' and '.join(sizes)}"

    def points(self, grid: Domains) -> int:
        return self.hidden.size // 2 + super().points(grid) // 16

    def rates(self, samples: int, steps: float) -> Rates:
        longer = max(1, steps / _USUAL_STEPS)
        return Rates(0.012 / longer**0.25, 0.1, blocks=True)
