"""Time-dependent problems on periodic domains, solved by exponax.

Each is solved on a grid of its own and then sampled at the resolution asked for, so a key gives the
same functions at every resolution. `refinement` multiplies the solver's points and time steps.
"""

import math
from typing import TYPE_CHECKING, Any, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import require_counts
from .._types import Count
from ..spaces import Grid, Pairs
from ._periodic import (
    Law,
    Solver,
    check_sizes,
    initial_states,
    require_between,
    resampled,
    simulate,
)
from ._trajectories import Trajectories

if TYPE_CHECKING:
    from exponax import BaseStepper

_MOST_CURVE, _MOST_FIELD, _MOST_REFINEMENT = 8192, 1024, 8
_PAIRS_A_RUN = 50
_BURGERS_VISCOSITY = 0.1 / (2 * math.pi)


def burgers(
    samples: int,
    resolution: int,
    *,
    key: PRNGKeyArray,
    viscosity: float = _BURGERS_VISCOSITY,
    refinement: Count = 1,
) -> Pairs:
    """u(0) ↦ u(1) for ∂ₜu + u ∂ₓu = ν ∂ₓ²u on the periodic unit interval.

    As in Li et al. (2021), u(0) is Gaussian with covariance 625 (−Δ + 25)⁻², less its mean. The
    default viscosity is their 0.1 divided by 2π: at 0.1 on this interval, u would decay fiftyfold
    and form no front.
    """
    import exponax

    check_sizes(samples, resolution, 2, 1, _MOST_CURVE)
    require_between("viscosity", viscosity, 1e-3, 1)
    build = lambda points, step: exponax.stepper.Burgers(
        1, 1.0, points, step, diffusivity=viscosity, conservative=True, order=4
    )
    solver = Solver(build, 512, 1.0, 256).refined(math.ceil(_BURGERS_VISCOSITY / viscosity))
    law = Law(625, 25, 2, _MOST_CURVE)
    y = simulate(_refined(solver, refinement), law, (samples, 1, resolution), 1, key)[:, 0]
    x = [resampled(u, resolution, 1).astype(y.dtype) for u in initial_states(law, samples, 8, key)]
    return Pairs(np.concatenate(x)[:samples], y, "periodic")


def advection(
    samples: int,
    resolution: int,
    *,
    key: PRNGKeyArray,
    frames: int = 20,
    dt: float = 0.05,
    velocity: float = 1.0,
) -> Trajectories:
    """∂ₜu + c ∂ₓu = 0 on the periodic unit interval, from time 0, exact to rounding.

    u(0) is Gaussian with covariance 7⁶ (−Δ + 49)⁻³ on the frequencies from 1 to 31.
    """
    import exponax

    check_sizes(samples, resolution, frames, 1, _MOST_CURVE)
    require_between("dt", dt, 1e-6, 1e3)
    require_between("velocity", velocity, -1e3, 1e3)
    # Whole turns are dropped first, since float32 would lose the phase in them.
    build = lambda points, step: exponax.stepper.Advection(1, 1.0, points, velocity * step % 1)
    shape = (samples, frames, resolution)
    x = simulate(Solver(build, 128, dt, 1), Law(7**6, 49, 3, 64), shape, 0, key)
    return Trajectories(x, Grid(resolution, layout="periodic"), dt)


def kuramoto_sivashinsky(
    samples: int,
    resolution: int,
    *,
    key: PRNGKeyArray,
    frames: int = 20,
    dt: float = 1.0,
    length: float = 60.0,
    refinement: Count = 1,
) -> Trajectories:
    """∂ₜu + u ∂ₓu + ∂ₓ²u + ∂ₓ⁴u = 0 on a periodic interval, with mean zero.

    The first frame comes 100 time units after a random start, when u has reached the attractor.
    That is chaotic for most lengths from 22 up, so `refinement` changes the trajectories drawn.
    At some lengths, 64 among them, a few trajectories settle into steady cells.
    """
    import exponax

    check_sizes(samples, resolution, frames, 1, _MOST_CURVE)
    require_between("dt", dt, 0.01, 100)
    require_between("length", length, 8, 1024)
    build = lambda points, step: exponax.stepper.KuramotoSivashinskyConservative(
        1, float(length), points, step, order=4
    )
    solver = Solver(build, 32 * math.ceil(length / 8), dt, math.ceil(8 * dt))
    law, shape = Law(1 / solver.points, 1, 0, solver.points), (samples, frames, resolution)
    x = simulate(_refined(solver, refinement), law, shape, math.ceil(100 / dt), key)
    return Trajectories(x, Grid(resolution, layout="periodic", bounds=(0, length)), dt)


def navier_stokes(
    samples: int,
    resolution: int,
    *,
    key: PRNGKeyArray,
    frames: int = 20,
    viscosity: float = 1e-3,
    refinement: Count = 1,
) -> Trajectories:
    """The vorticity of ∂ₜw + u·∇w = ν Δw + f on the unit torus, at times 1, 2, …

    After Li et al. (2021): f = 0.1 (sin 2π(x + y) + cos 2π(x + y)), and w(0) is Gaussian with
    covariance 2·7³ (−Δ + 49)^−2.5, less its mean, on the frequencies below 32.
    """
    check_sizes(samples, resolution, frames, 2, _MOST_FIELD)
    require_between("viscosity", viscosity, 1e-4, 1)

    def build(points: int, step: float) -> "BaseStepper":
        phase = 2 * np.pi * Grid(points, points, layout="periodic").points.sum(axis=-1)
        return vorticity_stepper(step, viscosity, 0.1 * (np.sin(phase) + np.cos(phase)))

    # Stability, not accuracy, limits the step: the flow gets finer and faster as ν falls.
    finer = math.ceil(math.sqrt(1e-3 / viscosity))
    solver = _refined(Solver(build, 48 * finer, 1.0, 8 * finer**2), refinement)
    x = simulate(solver, Law(2 * 7**3, 49, 2.5, 64, 2), (samples, frames, resolution), 1, key)
    return Trajectories(x, Grid(resolution, resolution, layout="periodic"), 1.0)


def kolmogorov(
    samples: int,
    resolution: int,
    *,
    key: PRNGKeyArray,
    frames: int = 20,
    dt: float = 0.25,
    refinement: Count = 1,
) -> Trajectories:
    """Turbulence: the vorticity of ∂ₜw + u·∇w = Δw / 500 − w / 10 − 4 cos 4y on [0, 2π)².

    The first frame comes 10 time units after a random start. The flow is chaotic, so `refinement`
    changes the trajectories drawn. The solver's finest waves hold a few percent of the vorticity.
    """
    check_sizes(samples, resolution, frames, 2, _MOST_FIELD)
    require_between("dt", dt, 0.01, 10)

    def build(points: int, step: float) -> "BaseStepper":
        y = 2 * np.pi * Grid(points, points, layout="periodic").points[..., 1]
        return vorticity_stepper(step, 1 / 500, -4 * np.cos(4 * y), 2 * np.pi, drag=0.1)

    solver = _refined(Solver(build, 128, dt, math.ceil(100 * dt), unresolved=0.1), refinement)
    law, shape = Law(0.08, 1, 0, 20, 2), (samples, frames, resolution)
    x = simulate(solver, law, shape, math.ceil(10 / dt), key)
    grid = Grid(resolution, resolution, layout="periodic", bounds=(0, 2 * np.pi))
    return Trajectories(x, grid, dt)


def turbulence(samples: int, resolution: int, *, key: PRNGKeyArray) -> Pairs:
    """w(t) ↦ w(t + 0.5) in the flow of `kolmogorov`. Each run of the solver gives 50 pairs."""
    check_sizes(samples, resolution, 3, 2, _MOST_FIELD)
    frames, runs = min(samples, _PAIRS_A_RUN) + 1, math.ceil(samples / _PAIRS_A_RUN)
    flow = kolmogorov(runs, resolution, key=key, frames=frames, dt=0.5)
    x, y = (u.reshape(-1, *flow.grid.shape)[:samples] for u in (flow.x[:, :-1], flow.x[:, 1:]))
    return Pairs(x, y, flow.grid)


def vorticity_stepper(
    step: float,
    viscosity: float,
    forcing: Float[np.ndarray, "n n"],
    length: float = 1.0,
    drag: float = 0.0,
) -> "BaseStepper":
    """Exponax's Navier-Stokes stepper on a torus, with any steady forcing."""
    import exponax

    class Forced(exponax.stepper.NavierStokesVorticity):
        def _build_nonlinear_fun(self, derivative_operator: Array) -> Any:
            convection = super()._build_nonlinear_fun(derivative_operator)
            source = jnp.asarray(np.fft.rfft2(forcing)[None], jnp.complex64)
            return lambda w: convection(w) + source

    # Exponax takes the velocity whose curl is −w, so its convection needs the other sign.
    stepper: Any = Forced
    terms = {"diffusivity": viscosity, "vorticity_convection_scale": -1, "drag": -drag}
    return stepper(2, length, len(forcing), step, **terms, order=4)


def _refined(solver: Solver, refinement: Count) -> Solver:
    refinement = cast(int, refinement)
    require_counts(refinement=refinement)
    require_between("refinement", refinement, 1, _MOST_REFINEMENT)
    return solver.refined(refinement)
