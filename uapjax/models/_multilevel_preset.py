"""Sizing and drawing a multilevel network for some pairs."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_positive
from .._random import host_generator
from ..composition import Stack
from ..neurons import Chain, Dense, FactoredMultiplier, Gated, Layer, Residual
from ..neurons._modes import mode_counts
from ..spaces import Grid, Pairs, Sphere, Tensor
from ..spaces._families import waves_on
from ._cells import Neighbours
from ._hidden import hidden_grids, tolerance_for
from ._multilevel import Level, MultilevelNetwork
from ._operator import Operator
from ._preset import WIDEST, preset, width_for
from ._spectral import conditioning_for, grid_and_modes, modes_held

# The displaced copies of the input.
_COPIES = 2
# Levels are added until one has at most so many points, by dimension, or an axis is too short.
_COARSEST, _SHORTEST = {1: 64, 2: 24**2, 3: 12**3}, 4
# Training cannot move to a finer hidden grid, so this one may lose only a share of the usual.
_STRICTER = 1 / 4
# The most whole waves on each axis of a level, by dimension.
_WAVES = {1: 32, 2: 16, 3: 8}
# The first level's width for a run of up to so many steps.
_WIDTH, _STEPS = 24, 6000
_DEPTH, _LONG_DEPTH, _LONG_STEPS = 5, 7, 24_000


@preset(on_fields=True)
def multilevel_operator(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int | None = None,
    depth: int | None = None,
    modes: int | Sequence[int] | None = None,
    steps: float | None = None,
) -> Operator:
    """The default for rough fields on a box: a `MultilevelNetwork`.

    `width` is that of the first level, and doubles at each further one up to 128. `depth` counts
    the blocks of the first level and the last together; a level between them has one. `modes` is
    the most frequencies that a level keeps on each axis. The default sizes suit a run of `steps`,
    which `fit` fills in.
    """
    grid, counts = grid_and_modes(data, modes)
    if not has_levels(grid):
        raise InputError(
            f"The model 'multilevel' needs a flat grid of one to three axes, each of "
            f"{2 * _SHORTEST} points or more, but this is {grid}. Use 'spectral'."
        )
    if modes is None:
        counts = [_WAVES[grid.ndim] * (2 - axis.periodic) for axis in grid.axes]
    space, outputs, patch = data.domain.factors[0], data.codomain.factors[0].channels, 2**grid.ndim
    varying = space.channels - space.constants
    width = _width_for(steps, patch * varying) if width is None else width
    if depth is None:
        depth = _LONG_DEPTH if (steps or 0) > _LONG_STEPS else _DEPTH
    require_positive(width=width, depth=depth)

    hidden, grids = _grids(hidden_grids(data, tolerance_for(steps) * _STRICTER)[0][0] or grid)
    widths = [max(width, min(width * 2**i, WIDEST)) for i in range(len(grids))]
    depths = [max(1, depth // 2), *[1] * (len(grids) - 2), depth - depth // 2]
    copies = (1 + _COPIES) * varying
    entering = [patch * varying + space.constants + grid.position_count]
    entering += [patch * own for own in widths[:-1]]
    leaving = [patch * (copies + outputs), *entering[1:]]

    draws, levels = _Draws(key), []
    for i, own in enumerate(grids):
        basis = waves_on(own, list(map(min, modes_held(own), counts)))
        blocks = Stack.of([draws.block(basis, widths[i]) for _ in range(depths[i])])
        last = draws.layer(widths[i], leaving[i], gain=0.5 if i else 0.1)
        conditioning = conditioning_for(data, depths[i] + 1, widths[i], draws.key())
        levels.append(Level(own, blocks, last, conditioning))
    readers = [draws.dense(patch * _COPIES * varying, width, 0.5) for _ in range(depths[0])]
    network = MultilevelNetwork(
        hidden,
        down=tuple(map(draws.layer, entering, widths)),
        levels=tuple(levels),
        shifts=draws.dense(width, _COPIES * grid.ndim, 0.05),
        readers=Stack.of(readers),
        mixing=draws.dense(copies, outputs, 0.3),
    )
    return Operator.around(network, data)


def has_levels(grid: Grid) -> bool:
    is_box = not isinstance(grid, Sphere) and grid.ndim in _WAVES
    return is_box and min(grid.shape) >= 2 * _SHORTEST


def _width_for(steps: float | None, patch_values: int) -> int:
    """Enough for a patch of the input, and more for a longer run."""
    return width_for(steps, _WIDTH, _STEPS, least=min(patch_values, WIDEST // 2))


def _grids(grid: Grid) -> tuple[Grid, list[Grid]]:
    """The hidden grid, on which periodic axes halve evenly, and the grid of each level."""
    count = 2
    while (
        grid.size / 2 ** (count * grid.ndim) > _COARSEST[grid.ndim]
        and min(grid.shape) >= 2 ** (count + 1) * _SHORTEST
    ):
        count += 1
    sizes = np.array([size + -size % 2**count for size in grid.shape])
    periodic = [axis.periodic for axis in grid.axes]
    hidden = grid.resized(*np.where(periodic, sizes, grid.shape).tolist())
    layouts = ["periodic" if wraps else "centred" for wraps in periodic]
    return hidden, [Grid(*sizes // 2**i, layout=layouts) for i in range(1, count + 1)]


class _Draws:
    """Random layers from NumPy, since JAX would take seconds to compile so many small draws."""

    def __init__(self, key: PRNGKeyArray) -> None:
        self.generator = host_generator(key)

    def key(self) -> PRNGKeyArray:
        return jax.random.key(self.generator.integers(2**31))

    def weights(self, shape: tuple[int, ...], deviation: float) -> np.ndarray:
        return self.generator.normal(0, deviation, shape).astype(jnp.result_type(float))

    def dense(self, inputs: int, outputs: int, gain: float = 1.0) -> Dense:
        return Dense(self.weights((outputs, inputs), gain / inputs**0.5))

    def layer(self, inputs: int, outputs: int, gain: float = 1.0) -> Layer:
        return Layer(self.dense(inputs, outputs, gain), np.zeros(outputs))

    def block(self, basis: Tensor, width: int) -> Residual:
        """That of the spectral operator, with a stencil before its pointwise matrix."""
        (frequencies, parts), taps = mode_counts(basis), 2 * len(basis.factors) + 1
        symbol = self.weights((frequencies, parts, width), 0.1 / parts**0.5)
        K = FactoredMultiplier(basis, symbol, self.dense(width, 2 * width, 5.0))
        stencil = self.weights((taps, width), 0.7 / taps**0.5)
        stencil[0] += 0.5
        A = K + self.dense(width, 2 * width) @ Neighbours(stencil)
        half_open = np.repeat([0, 0.5], width)
        return Residual(Chain(Layer(A, half_open, Gated()), self.dense(width, width, 0.5)))
