"""A few rough solutions, which stand in for labels when a model is sized and scaled."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .._errors import InputError, require_positive
from .._host import RUN_ONCE, as_floats
from .._types import Indexed
from ..spaces import Grid, Pairs, single
from ..training import Budget
from ._boundary import Boundary
from ._system import Equation, System, floored, weights_for
from ._waves import minimise, smooth

# As many inputs are solved for as have about this many points in all, within the limits below.
_VALUES = 2**13
_FEWEST, _MOST = 2, 16
# The equation is linearised anew in each round of so many steps of descent.
_ROUNDS = 4
_STEPS = 120
# Descent stops at this error, in units of the output's deviation.
_CLOSE = 2e-3
# Two solutions for one input are different ones if they are this far apart, in the same units.
_APART = 0.1


def rough_solutions(
    equation: Equation,
    inputs: Indexed,
    boundary: Boundary = (),
    *,
    grid: Grid | str = "closed",
    input_channels: str | None = None,
    outputs: int = 1,
) -> Pairs:
    """Up to 16 of the inputs, with outputs found by descent on the residual.

    They are close enough to build a preset on and to pass to `Informed.of`, but are not labels.
    The arguments are those of `fit`.
    """
    data = blank_pairs(inputs, grid, input_channels, outputs)
    return solve_some(System.of(equation, boundary, data), data, Budget())


def blank_pairs(inputs: Indexed, grid: Grid | str, channels: str | None, outputs: int) -> Pairs:
    """Checked inputs, with zeros for outputs on the same grid."""
    require_positive(outputs=outputs)
    x = np.asarray(as_floats(inputs, "x"))
    layout: dict[str, Any] = {"input_channels": channels, "gaps": False}
    space = single(
        Pairs(x[:1], x[:1], grid, target_channels=channels, **layout).domain, "An equation"
    )
    shape, channel_axis = space.grid.shape, None
    if outputs > 1:
        shape, channel_axis = (*shape, outputs), "last"
    y = np.broadcast_to(x.dtype.type(0), (len(x), *shape))
    return Pairs(x, y, space.grid, target_channels=channel_axis, **layout)


def solve_some(system: System, data: Pairs, budget: Budget) -> Pairs:
    """Solve for a few inputs, and for the first again from another start, to test uniqueness."""
    space = system.codomain
    count = min(int(np.clip(_VALUES // space.grid.size, _FEWEST, _MOST)), len(data))
    some = data.loaded(count)
    x = system.domain.to_field(some.x)[[*range(count), 0]]
    u = np.zeros((len(x), *space.grid.shape, space.channels)) + _level(system, x)
    gains = system.gains(x, u)
    scale = _first_scale(system, x, u, gains)
    ramp = sum(
        np.cos((space.grid.points[..., i, None] - axis.bounds[0]) / axis.length * 2 * np.pi) / 4
        for i, axis in enumerate(space.grid.axes)
    )
    began, allowed = time.monotonic(), budget.remaining() / 4
    late = lambda: time.monotonic() - began > allowed
    loss = np.inf
    for turn in range(_ROUNDS):
        if turn == 1:
            u[-1] += scale * (1 + ramp) / 2
        fixed = jax.device_put((x, u, weights_for(gains, scale), scale))
        z, _ = minimise(
            lambda z, fixed=fixed: _descent(z, system, *fixed)[0],
            np.zeros(u.shape),
            _STEPS,
            lambda loss: loss < len(x) * _CLOSE**2 or late(),
        )
        (loss, _), moved = _descent(z, system, *fixed)
        u = np.array(moved, float)
        spread = u[:-1].reshape(-1, space.channels).std(axis=0)
        gains, scale = system.gains(x, u), np.where(spread > 0, spread, scale)
    apart = np.sqrt(np.mean(((u[0] - u[-1]) / scale) ** 2))
    if apart > max(_APART, 20 * np.sqrt(loss)) and not late():
        warnings.warn(
            "Two different outputs satisfy the equation for one input, so the model may learn "
            "either. Add the missing boundary conditions, or labelled pairs. If only a constant "
            "is free, add `u.mean()` to the residual.",
            stacklevel=3,
        )
    return some.replace(y=space.from_field(u[:-1]).astype(data.y.dtype))


def _level(system: System, x: np.ndarray) -> Float[np.ndarray, " channels"]:
    """The constant that is nearest to meeting the boundary conditions: the first guess."""
    space, errors = system.codomain, system.boundary_errors
    field = lambda value: jnp.full((*space.grid.shape, space.channels), value)
    zero = lambda x: jax.jvp(lambda u: errors(x, u), (field(0.0),), (field(1.0),))
    error, slope = (np.asarray(a, float) for a in _once(zero, x))
    return -(error * slope).sum((0, 1)) / np.maximum((slope**2).sum((0, 1)), 1e-30)


def _first_scale(system: System, x: np.ndarray, u: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """How far each channel would have to move to cancel the residual of `u` by itself."""
    channels = u.shape[-1]
    both = lambda x, u: (system.spectrum(x, u), system.boundary_errors(x, u))
    spectrum, edges = (np.asarray(a, float) for a in _once(both, x, u))
    if not (np.isfinite(spectrum).all() and np.isfinite(edges).all()):
        raise InputError(
            f"The residual is not finite at the first guess, u = {u.reshape(-1, channels)[0]}. "
            "Check the equation and its boundary values, or give a few solutions as `data`."
        )
    needed = (spectrum**2).mean(axis=0).reshape(-1, channels, 1)
    gains = gains.reshape(-1, channels, channels)
    usable, scale = np.apply_along_axis(floored, 0, gains), np.zeros(channels)
    for _ in range(channels):  # a channel that nothing forces is moved by those that are forced
        own = np.sqrt((needed / usable**2).sum(axis=0).max(axis=0) + (edges**2).sum(1).mean(0))
        scale = np.where(scale > 0, scale, own)
        needed[0, :, 0] += (gains[0] @ scale) ** 2
    if not (scale > 0).all():
        raise InputError(
            "A constant already satisfies the equation, or nothing in it moves a channel of u. "
            "Check the equation and its boundary values, or give a few solutions as `data`."
        )
    return scale


def _once(function: Callable[..., PyTree], *samples: np.ndarray) -> PyTree:
    return jax.jit(jax.vmap(function), compiler_options=RUN_ONCE)(*samples)


@jax.jit
def _descent(z: Array, system: System, x: Array, u: Array, weights: Array, scale: Array) -> PyTree:
    """The loss and its gradient, and the outputs, after a move by `z` from `u`."""

    def one(z: Array, x: Array, u: Array) -> tuple[Array, Array]:
        u = u + smooth(z, system.codomain.grid) * jnp.broadcast_to(scale, u.shape)
        return system.squared_error(x, u, weights, scale), u

    (losses, u), gradient = jax.vmap(jax.value_and_grad(one, has_aux=True))(z, x, u)
    return (losses.sum(), gradient), u
