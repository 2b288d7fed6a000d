"""The choice between the two default networks from fields to fields."""

import functools
from collections.abc import Sequence

from jaxtyping import PRNGKeyArray

from ..spaces import Grid, Pairs
from ._build import build
from ._hidden import hidden_grids
from ._multilevel_preset import has_levels, multilevel_operator
from ._operator import Operator
from ._packed import as_plain
from ._preset import preset
from ._spectral import spectral_operator

# Targets are rough if they need more than so many points, by dimension, to keep all but this share
# of their variation on each axis.
_ROUGH_POINTS, _LOST = {2: 2048, 3: 16**3}, 0.02
_SAMPLES = 32


def field_network(data: Pairs) -> str:
    """The name of the network that suits these fields: "multilevel" if the targets are rough."""
    plain, _ = as_plain(data.loaded(_SAMPLES), one_box=True)
    inputs, targets = plain.domain.factors[0], plain.codomain.factors[0]
    grid, onto = inputs.grid, targets.grid
    if not (isinstance(grid, Grid) and isinstance(onto, Grid) and grid.shares_box(onto)):
        return "spectral"
    wraps = [[axis.periodic for axis in own.axes] for own in (grid, onto)]
    are_fields = all(side.constants < side.channels for side in (inputs, targets))
    if not (are_fields and grid.ndim > 1 and has_levels(grid) and wraps[0] == wraps[1]):
        return "spectral"
    needed = hidden_grids(plain, _LOST)[0][0] or grid
    return "multilevel" if needed.size > _ROUGH_POINTS[grid.ndim] else "spectral"


@preset(on_fields=True)
def field_operator(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int | None = None,
    depth: int | None = None,
    modes: int | Sequence[int] | None = None,
    steps: float | None = None,
) -> Operator:
    """`multilevel_operator` if the targets are rough, and otherwise `spectral_operator`."""
    chosen = multilevel_operator if field_network(data) == "multilevel" else spectral_operator
    sizes = {"width": width, "depth": depth, "modes": modes}
    given = {name: size for name, size in sizes.items() if size is not None}
    return build(functools.partial(chosen, **given), data, key, steps)
