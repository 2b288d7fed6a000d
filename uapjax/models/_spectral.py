import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError, require_positive
from ..composition import Stack
from ..neurons import (
    Chain,
    Dense,
    FactoredMultiplier,
    Gated,
    Geography,
    Identity,
    Layer,
    Multiplier,
    Residual,
    SphericalFilter,
    gelu,
)
from ..spaces import Grid, Pairs, Sphere, SphericalHarmonics, Tensor, basis_for, each, single
from ..spaces._families import waves_on
from ..spaces._grid import per_axis
from ._conditioning import Conditioning
from ._hidden import hidden_grids, hidden_grids_for
from ._networks import FieldNetwork
from ._operator import Operator
from ._preset import preset, width_for

# Frequencies per axis, by dimension; and the most on a hidden grid, where they cost less.
_MODES, _HIDDEN_MODES = {1: 32, 2: 16, 3: 8}, {1: 64, 2: 32, 3: 12}
# The most degrees on a sphere, and the learned functions of place that its network has.
_DEGREES = 32
_GEOGRAPHY = 4
# The width for a run of up to so many steps.
_WIDTH, _STEPS = 32, 24_000


@preset(on_fields=True, only_draws=True)
def spectral_operator(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int | None = None,
    depth: int = 4,
    modes: int | Sequence[int] | None = None,
    activation: Callable[[Array], Array] = gelu,
    gate: Callable[[Array], Array] = jnp.tanh,
    hidden: Grid | None = None,
    tolerance: float | None = None,
    steps: float | None = None,
) -> Operator:
    """The default for smooth fields: gated residual blocks of Fourier multipliers.

    A block is h + V σ((K + W) h + b), where K is a `FactoredMultiplier` and σ is `Gated`.
    The basis follows the grid's layout (see `basis_for`). Unless `hidden` is given, the network
    runs on the coarsest grid whose axes each lose at most `tolerance` of the targets' variation, if
    that saves half of the points, and training moves it to finer ones. The default width and
    tolerance suit a run of `steps`, which `fit` fills in; without them they are 32 and 0.01.
    `activation` serves the lift and the head.

    On a `Sphere`, K is a `SphericalFilter`, `modes` counts degrees, and the lift has a `Geography`.
    """
    grid, counts = grid_and_modes(data, modes)
    width = width_for(steps, _WIDTH, _STEPS) if width is None else width
    grids, least = [(hidden, 0.0)], None if modes is None else counts
    if hidden is None and tolerance is None:
        grids = hidden_grids_for(data, steps, least)
    elif hidden is None and tolerance is not None:
        grids = hidden_grids(data, tolerance, least)
    hidden, space = grids[0][0], data.domain.factors[0]
    if modes is None and isinstance(grid, Sphere):
        counts = [min(_DEGREES, grid.degrees)] * 2
    elif modes is None and hidden:
        most = [_HIDDEN_MODES.get(grid.ndim, 6)] * grid.ndim
        counts = list(map(min, modes_held(hidden), _resolved(grid), most))
    keys, varying = jax.random.split(key, 4), space.channels - space.constants
    on_sphere = isinstance(grid, Sphere)
    lifted = _lifted(data) + varying + (_GEOGRAPHY if on_sphere else 0)
    lift = Layer.dense(lifted, width, activation, key=keys[1])
    if on_sphere:
        lift = Chain(Geography(jnp.zeros((counts[0] ** 2, _GEOGRAPHY))), lift)
    network = FieldNetwork(
        lift=lift,
        blocks=residual_blocks(basis_for(grid, counts), width, depth, gate, keys[3]),
        last=Dense.random(width, width, key=keys[2]),
        head=pointwise_head(width, data.codomain.factors[0].channels, activation, keys[0]),
        hidden=hidden,
        roughness=True,
        conditioning=conditioning_for(data, depth + 1, width, key),
        finer=tuple((finer, lost) for (_, lost), (finer, _) in itertools.pairwise(grids)),
    )
    return Operator.around(network, data)


def conditioning_for(
    data: Pairs, layers: int, width: int, key: PRNGKeyArray
) -> Conditioning | None:
    """None unless some of the input's channels are plain numbers."""
    if not (count := data.domain.factors[0].constants):
        return None
    return Conditioning.random(count, layers, width, key=jax.random.fold_in(key, 2**16))


def pointwise_head(
    width: int, channels: int, activation: Callable[[Array], Array], key: PRNGKeyArray
) -> Chain:
    readout = Layer.dense(width, channels, key=key, gain=0.1)
    return Chain(Layer(Identity(), jnp.zeros(width), activation), readout)


def residual_blocks(
    basis: Tensor | SphericalHarmonics,
    width: int,
    depth: int,
    gate: Callable[[Array], Array],
    key: PRNGKeyArray,
) -> Stack:
    require_positive(width=width, depth=depth)

    def block(key: PRNGKeyArray) -> Residual:
        keys = jax.random.split(key, 3)
        if isinstance(basis, SphericalHarmonics):
            K = SphericalFilter.random(basis.size, width, 2 * width, key=keys[0])
        else:
            K = FactoredMultiplier.random(basis, width, 2 * width, key=keys[0])
        W = Dense.random(width, 2 * width, key=keys[1])
        V = Dense.random(width, width, key=keys[2], gain=0.5)
        half_open = np.repeat([0, 0.5], width)
        return Residual(Chain(Layer(K + W, half_open, Gated(gate)), V))

    return Stack(jax.vmap(block)(jax.random.split(key, depth)))


@preset(on_fields=True, only_draws=True)
def fno(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 32,
    depth: int = 4,
    modes: int | Sequence[int] | None = None,
    activation: Callable[[Array], Array] = gelu,
) -> Operator:
    """The Fourier neural operator of Li et al. (2021): layers σ((K + W) h + b), K a `Multiplier`.

    The lift is linear, the last layer has no activation, and the head has one hidden layer. On a
    periodic grid this is the classic FNO; other axes take cosines, and so need no padding.
    """
    require_positive(width=width, depth=depth)
    if depth < 2:
        raise InputError("An FNO needs a depth of at least 2.")
    grid, counts = grid_and_modes(data, modes)
    if isinstance(grid, Sphere):
        raise InputError("An FNO needs a flat grid. On the sphere, use the model 'spectral'.")
    basis = waves_on(grid, counts)
    keys = jax.random.split(key, 3 + depth)
    network = FieldNetwork(
        lift=Layer.dense(_lifted(data), width, key=keys[0]),
        blocks=Stack(jax.vmap(lambda key: _fno_layer(basis, width, activation, key))(keys[4:])),
        last=_fno_layer(basis, width, None, keys[1]),
        head=Chain(
            Layer.dense(width, 2 * width, activation, key=keys[2]),
            Layer.dense(2 * width, data.codomain.factors[0].channels, key=keys[3], gain=0.1),
        ),
        conditioning=conditioning_for(data, depth, width, key),
    )
    return Operator.around(network, data)


def _fno_layer(basis: Tensor, width: int, activation: Callable | None, key: PRNGKeyArray) -> Layer:
    keys = jax.random.split(key)
    A = Multiplier.random(basis, width, width, key=keys[0]) + Dense.random(
        width, width, key=keys[1]
    )
    return Layer(A, jnp.zeros(width), activation)


def shares_domain(data: Pairs) -> bool:
    """Whether some input and some target are functions on grids of one box."""
    inputs, targets = each(data.domain.grid), each(data.codomain.grid)
    return any(x.axes and x.shares_box(y) for x in inputs for y in targets)


def _lifted(data: Pairs) -> int:
    space = single(data.domain, "A spectral operator")
    return space.channels + space.grid.position_count


def grid_and_modes(data: Pairs, modes: int | Sequence[int] | None) -> tuple[Grid, list[int]]:
    grid = single(data.domain, "A spectral operator").grid
    if not shares_domain(data):
        raise InputError(
            f"A spectral operator needs inputs and targets on one domain, but the input is "
            f"{data.domain} and the target is {data.codomain}. If an axis holds channels, say "
            "so (--input-channels, --target-channels); otherwise let `fit` choose."
        )
    if modes is not None:
        return grid, per_axis(np.ravel(modes).tolist(), grid.ndim, "mode counts")
    most = _MODES.get(grid.ndim, 4)
    return grid, [min(most, count) for count in _resolved(grid)]


def modes_held(hidden: Grid) -> list[int]:
    return [a.size // 2 if a.periodic else 3 * a.size // 4 for a in hidden.axes]


def _resolved(grid: Grid) -> list[int]:
    return [(a.size + 1) // 2 if a.periodic else 3 * a.size // 4 for a in grid.axes]
