import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Inexact, PRNGKeyArray

from .._errors import InputError
from .._frozen import split_parameters
from .._host import mapped
from .._types import AnyArray, Data, Indexed, Keys, Numbers
from ..composition import iterate
from ..models import AbstractNetwork, Novelty, Seen, TrainingPairs
from ..spaces import Domain, Geometry, Grid, Scaling, Space, fill_gaps, interpolate
from . import _call, _rollout, _start
from ._bands import LeadBands
from ._conditions import FORCING, PARAMETERS, Conditions
from ._constraints import Constraints
from ._known import Drive, Known, matched
from ._meshes import Geometries
from ._scatter import Scatter
from ._times import Clock

# The value of the mask's channel outside the domain; with a tenth outside, its variance is near 1.
_OUTSIDE = 3


class Stepper(eqx.Module):
    """A learned time step: u(t + dt) = u(t) + an increment, from the last `history` frames.

    Call it on one state, or with a longer history on (history, *state), in the data's own layout
    and units and at any resolution. It is a pytree, so `jax.jit`, `jax.vmap` and `jax.grad` apply.

    - `scaling` standardises the states, and `increments` their changes in a step of `dt`.
    - `dt` is the time between frames, if the data told it. If that varied, `dt` is the median, and
      `step_range` has the shortest step and the longest.
    - `parameters`, `forcing` and `geometry` describe what each call must be given.
    - If `space` is `masked`, NaN in a state marks places outside the domain, and stays there. If it
      has `gaps`, NaN is filled in, except at the places that `outside` marks.
    - `scatter` draws the members of ensembles, and `bands` has the scores for `rollout_bands`.
    - `seen` summarises the training states, and `trained_on` has a hash of each trajectory's start.
    """

    network: AbstractNetwork
    space: Space[Domain]
    scaling: Scaling
    increments: Scaling
    history: int = eqx.field(static=True, default=1)
    constraints: Constraints = Constraints()
    parameters: tuple[Known, ...] = ()
    forcing: tuple[Known, ...] = ()
    geometry: Known | None = None
    dt: float | None = eqx.field(static=True, default=None)
    step_range: tuple[float, float] | None = eqx.field(static=True, default=None)
    outside: Bool[Array, "..."] | None = None
    scatter: Scatter | None = None
    bands: LeadBands | None = None
    seen: Seen | None = None
    trained_on: TrainingPairs | None = None

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(
        self,
        x: Numbers,
        parameters: Numbers | dict[str, Numbers] | None = None,
        *,
        forcing: Numbers | dict[str, Numbers] | None = None,
        dt: Numbers | None = None,
        grid: Grid | None = None,
        geometry: Geometry | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Array:
        """The next frame of one sample; with a `key`, a draw of it.

        `forcing` has a row for each given frame and one for the next. If the model's steps vary,
        `dt` is the length of this one, or of each from the first given frame on.
        """
        return _call.one_step(self, x, parameters, forcing, dt, grid, geometry, key)

    def rollout(
        self,
        initial: Indexed,
        steps: int | None = None,
        parameters: Data | None = None,
        *,
        forcing: Data | None = None,
        times: Numbers | None = None,
        grid: Grid | None = None,
        geometry: Geometries | None = None,
        members: int | None = None,
        key: PRNGKeyArray | None = None,
        extrapolate: bool = False,
    ) -> Inexact[np.ndarray, "samples ..."]:
        """The next `steps` frames of many samples: checked, compiled, and a chunk at a time.

        `initial` is (samples, history, *state); with a history of one, (samples, *state) too.
        `forcing` and `times` are for the given frames and then the new ones. With `times`, the
        model takes as many steps between two frames as it needs, and `steps` may be left out.

        The result is (samples, steps, *state). With `members` and a `key`, it is an ensemble:
        (samples, members, steps, *state).

        States far from those in training are refused, at the start or later, unless `extrapolate`
        is set. On meshes, `geometry` is one that all samples share, or a list; the result is padded
        with NaN as `initial` is, or to the most nodes.
        """
        start = _start.start_of(self, initial, steps, parameters, forcing, times, grid, geometry)
        if not extrapolate:
            _start.novelty(self, start).check().warn()
        return start.space.from_field(_rollout.forecast(self, start, extrapolate, members, key))

    def rollout_bands(
        self,
        initial: Indexed,
        steps: int | None = None,
        parameters: Data | None = None,
        *,
        coverage: float = 0.9,
        forcing: Data | None = None,
        times: Numbers | None = None,
        grid: Grid | None = None,
        geometry: Geometries | None = None,
        extrapolate: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds around a `rollout`, from a fit with `calibration`.

        At each lead time, they hold the whole true state with a chance of at least `coverage`.
        They are infinite for a start that is unlike the training data.
        """
        start = _start.start_of(self, initial, steps, parameters, forcing, times, grid, geometry)
        return _rollout.bounds(self, start, coverage, extrapolate)

    def novelty(
        self,
        initial: Indexed,
        parameters: Data | None = None,
        *,
        forcing: Data | None = None,
        grid: Grid | None = None,
        geometry: Geometries | None = None,
    ) -> Novelty:
        """How unlike the training data each sample's last given frame and its conditions are."""
        steps = _start.steps_in(self, forcing)
        start = _start.start_of(self, initial, steps, parameters, forcing, None, grid, geometry)
        return _start.novelty(self, start)

    @property
    def clock(self) -> Clock:
        return Clock(self.dt, self.step_range)

    def drive(self, conditions: Conditions, grid: Domain, spans: AnyArray | None = None) -> Drive:
        """These conditions, standardised. Those that are unread stay so.

        `spans` are the lengths of the steps in units of `dt`; by default they come from the times.
        """

        def encoded(known: Sequence[Known], given: Any, kind: str) -> tuple:
            pairs = matched(known, given, kind)
            return tuple(mapped(own.on(grid).encode, values) for own, values in pairs)

        meshes = conditions.meshes
        if spans is None and self.step_range is not None and self.dt is not None:
            if conditions.times is None:
                raise InputError(f"This model steps by {self.clock}; give the frames' `times`.")
            spans = np.diff(conditions.times, axis=1) / self.dt
        return Drive(
            meshes and mapped(meshes.quantity.encode, meshes.array),
            encoded(self.parameters, conditions.parameters, PARAMETERS),
            encoded(self.forcing, conditions.forcing, FORCING),
            spans,
        )

    def unroll(
        self,
        frames: Float[Array, "batch history *grid"],
        drive: Drive,
        grid: Domain,
        steps: int,
        keys: Keys | None = None,
    ) -> Float[Array, "batch steps *grid"]:
        """The next frames, as standardised fields: the pure function that training takes.

        With a key for each sample, they are drawn.
        """
        weights, scatter = self.node_weights(drive), None if keys is None else self.scatter

        def advance(state: tuple) -> tuple:
            taken, noise, *past = state
            step = taken[0].astype(int)
            now = drive.during(step, self.history)
            features = self.features(past, now, grid)
            rate = self.network.batch(features, grid, grid)
            if scatter and keys is not None:
                rate = rate + scatter.draw(features, rate, noise, step)
                noise = scatter.noise(keys, step + 1, noise)
            change = self.increments.decode(rate.astype(frames.dtype))
            new = past[-1] + change * self._span(now, -1, change)
            new = self.constraints.project(new, past[-1], grid, self.scaling, weights)
            return (taken + 1, noise, *past[1:], new)

        # The count is an array of floats, for which `iterate` need not trace a step twice.
        noise = scatter.noise(keys, 0) if scatter and keys is not None else None
        start = jnp.zeros(1), noise, *jnp.unstack(frames, axis=1)
        orbit = iterate(advance, start, steps, orbit=True)
        return orbit[-1][1:].swapaxes(0, 1)

    def rate(self, old: Any, new: Any, now: Drive, step: int = -1) -> Any:
        """The change in one of the steps of `now`, as the network has it."""
        return self.increments.encode((new - old) / self._span(now, step, new))

    def _span(self, now: Drive, step: int, like: Any) -> Any:
        if now.spans is None:
            return 1
        return now.spans[:, step].reshape(-1, *[1] * (like.ndim - 1)).astype(like.dtype)

    def node_weights(self, drive: Drive) -> Any:
        """Those of a batch's meshes, with NaN for padding; None if they have none."""
        if self.geometry is None or not self.geometry.space.weighted:
            return None
        return drive.geometry[..., self.geometry.space.mesh]

    def features(self, frames: Sequence[Any], now: Drive, grid: Domain) -> AnyArray:
        """The network's input, for NumPy or JAX.

        That is any geometry, the last frame, the increments before it, any mask, the known fields,
        and the known numbers. Increments, since the frames are too much alike to tell apart.
        """
        last = frames[-1]
        xp = last.__array_namespace__()
        pairs = enumerate(itertools.pairwise(frames))
        changes = [self.rate(old, new, now, step) for step, (old, new) in pairs]
        parts = [] if now.geometry is None else [now.geometry]
        parts += [self.filled(u, grid) for u in (last, *changes)]
        if self.space.masked:
            parts.append(_OUTSIDE * xp.isnan(last).any(axis=-1, keepdims=True))
        known = [*now.parameters, *(u[:, i] for u in now.forcing for i in range(u.shape[1]))]
        if now.spans is not None:
            known.append(self._span_features(now.spans))
        parts += [self.filled(u, grid) for u in known if u.ndim == last.ndim]
        for numbers in (u for u in known if u.ndim < last.ndim):
            numbers = xp.expand_dims(numbers, tuple(range(1, last.ndim - 1)))
            parts.append(xp.broadcast_to(numbers, (*last.shape[:-1], numbers.shape[-1])))
        return xp.concat([part.astype(last.dtype) for part in parts], axis=-1)

    @property
    def known_numbers(self) -> int:
        """How many of the last `features` are the same at every point."""
        count = lambda known: sum(own.space.channels for own in known if not own.is_field)
        spans = self.history if self.step_range else 0
        return count(self.parameters) + (self.history + 1) * count(self.forcing) + spans

    def _span_features(self, spans: Any) -> Any:
        """From −1 to 1 on a logarithmic scale. A step near zero is a share of a short one."""
        assert self.step_range is not None and self.dt is not None
        xp, (low, high) = spans.__array_namespace__(), np.log(self.step_range) - np.log(self.dt)
        places = (2 * xp.log(spans) - float(low + high)) / float(high - low)
        return xp.clip(places, -1.5, 1.5)

    def filled(self, fields: AnyArray, grid: Domain) -> Any:
        """Many fields, continued by interpolation over any places outside the domain."""
        return jax.vmap(lambda u: fill_gaps(u, grid))(fields) if self.space.masked else fields

    def completed(self, frames: AnyArray, grid: Domain) -> Any:
        """Fields of shape (samples, time, ...), with what was not observed interpolated."""
        if not self.space.gaps:
            return frames
        filled = jax.vmap(jax.vmap(lambda u: fill_gaps(u, grid)))(frames)
        trained = self.space.grid
        if self.outside is None or not (isinstance(grid, Grid) and isinstance(trained, Grid)):
            return filled
        outside = interpolate(self.outside.astype(filled.dtype), trained, grid) > 0.5
        return jnp.where(outside[None, None], frames, filled)

    def __str__(self) -> str:
        count = sum(a.size for a in jax.tree.leaves(split_parameters(self)[0]))
        listed = lambda known: "; ".join(str(own.space) for own in known)
        lines = [
            f"Stepper around a {type(self.network).__name__}: {count:,} trained parameters",
            f"state {self.space.describe(None, None)}; history {self.history}",
            self.dt and f"steps by {self.clock}",
            self.parameters and f"parameters: {listed(self.parameters)}",
            self.forcing and f"forcing: {listed(self.forcing)}",
            self.constraints.conserve_mean and "conserves the mean",
            self.constraints.steady and "conserves the means that its training data did",
            self.constraints.dirichlet and f"boundary values {self.constraints.values or 'kept'}",
            self.scatter and "draws ensembles",
            self.bands and "has error bands",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))

    __repr__ = __str__
