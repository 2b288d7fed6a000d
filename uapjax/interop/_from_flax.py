from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from .._errors import InputError
from .._frozen import Frozen
from ..models import AbstractNetwork, Operator
from ..models._packed import on_plain_pairs
from ..spaces import Domain, Grid, Pairs, Several, Where, interpolate, restrict, single
from ._flax import nnx
from ._names import Outline, named


class FromNNX(eqx.Module):
    """Wrap a Flax NNX module for use as a layer, a trunk or a body in a uapjax model.

    Its `nnx.Param`s are trained, and its other variables are frozen. A module that changes its
    state when called, as BatchNorm does in training mode, is refused.

    The module receives Flax's usual layout: (batch, *grid, channels) as a layer on a grid, and
    (batch, features) anywhere else.
    """

    parameters: dict[str, Array]
    fixed: Frozen
    graph: Outline = eqx.field(static=True)
    outline: Outline = eqx.field(static=True)

    def __init__(self, module: nnx.Module) -> None:
        if not isinstance(module, nnx.Module):
            raise InputError(f"Expected a flax.nnx.Module, not a {type(module).__name__}.")
        graph, state = nnx.split(module)
        parameters, fixed = nnx.split_state(state, nnx.Param, ...)
        self.parameters, self.fixed = named(parameters), Frozen(named(fixed))
        self.graph, self.outline = Outline(graph), Outline(state)

    @property
    def module(self) -> Any:
        """A new NNX module with the current parameters."""
        return nnx.merge(self.graph({}), self.outline(self.parameters | self.fixed.value))

    def __call__(self, x: Array, grid: Any = None) -> Array:
        ndim = grid.ndim if isinstance(grid, Grid) else 0
        samples = x.shape[ndim:-1]
        y = self.batch(jnp.moveaxis(x.reshape(*x.shape[:ndim], -1, x.shape[-1]), -2, 0))
        return jnp.moveaxis(y, 0, -2).reshape(*y.shape[1:-1], *samples, y.shape[-1])

    def batch(self, x: Array) -> Array:
        """Apply the module to a batch that is already in Flax's layout."""
        module = self.module
        before = named(nnx.state(module))
        y = module(x)
        after = named(nnx.state(module))
        if changed := [name for name in after if after[name] is not before.get(name)]:
            raise InputError(
                f"This {type(module).__name__} changes its state ({changed[0]}) when called, and "
                "the change would be lost. Call `module.eval()` first, which turns Dropout off "
                "and freezes BatchNorm's statistics; or train in Flax, with `ToNNX` for our parts."
            )
        return y


class NNXNetwork(AbstractNetwork):
    """A module that runs on the training grids, whatever the resolution of the data."""

    layer: FromNNX
    inputs: Grid
    outputs: Grid
    channels: int = eqx.field(static=True)

    def __call__(self, u: Array, grid: Grid, onto: Where) -> Array:
        u = restrict(u, grid, self.inputs)[None]
        v, expected = self.layer.batch(u), (1, *self.outputs.shape, self.channels)
        if v.shape != expected:
            raise InputError(
                f"The module must take shape {u.shape} to {expected}, but returned {v.shape}."
            )
        return interpolate(v[0], self.outputs, onto)

    def points(self, grid: Several[Domain]) -> int:
        return max(super().points(grid), self.inputs.size)


def nnx_operator(module: nnx.Module, data: Pairs) -> Operator:
    """Wrap a complete NNX network, such as a U-Net, as a model for `fit` or as a denoiser.

    The module must map standardised inputs to standardised targets, both of shape
    (batch, *grid, channels). A convolution depends on the grid spacing, so the module always runs
    on the grid of `data`. Inputs at other resolutions are resampled to that grid and back.
    """

    def make(plain: Pairs) -> Operator:
        domain, codomain = (single(s, "An NNX network") for s in (plain.domain, plain.codomain))
        network = NNXNetwork(FromNNX(module), domain.grid, codomain.grid, codomain.channels)
        return Operator.around(network, plain)

    return on_plain_pairs(make, data, one_box=False)
