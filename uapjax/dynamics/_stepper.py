import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float, Inexact

from .._errors import InputError, require_counts
from .._frozen import split_parameters
from .._host import as_inexact, as_numbers, check_finite, on_devices
from .._types import AnyArray, ArrayT, Indexed, Numbers
from ..composition import iterate
from ..models import AbstractNetwork, Given, Novelty, Seen, TrainingPairs
from ..spaces import (
    Grid,
    Quantity,
    Scaling,
    Space,
    Stored,
    blank_fills,
    blanked,
    check_fills,
    fill_gaps,
)
from ._constraints import Constraints
from ._data import checked_parameters, has_geometry

# The value of the mask's channel outside the domain; with a tenth outside, its variance is near 1.
_OUTSIDE = 3
# A rollout has blown up at this many times the greatest standardised value in training or at its
# start. Without a summary of the training data, that value is taken to be the second number.
_BLOWN_UP, _USUAL_PEAK = 10, 4.0
# A step counts as at least this many deviations, since the network itself works in float32.
_SMALLEST_STEP = 0.01


class Stepper(eqx.Module):
    """A learned time step: u(t + dt) = u(t) + an increment, from the last `history` frames.

    Call it on one state, or with a longer history on (history, *state), in the data's own layout
    and units and at any resolution. It is a pytree, so `jax.jit`, `jax.vmap` and `jax.grad` apply.

    `scaling` standardises the states, and `increments` the changes of standardised states.
    `dt` is the time between frames, if the data told it. If `space` is `masked`, NaN in a state
    marks places outside the domain, and stays there. `seen` and `parameters_seen` summarise the
    training data, for `novelty`, and `trained_on` has a hash of each trajectory's start.
    """

    network: AbstractNetwork
    space: Space
    scaling: Scaling
    increments: Scaling
    history: int = eqx.field(static=True, default=1)
    constraints: Constraints = Constraints()
    parameter_space: Space | None = None
    parameter_scaling: Scaling | None = None
    dt: float | None = eqx.field(static=True, default=None)
    seen: Seen | None = None
    parameters_seen: Seen | None = None
    trained_on: TrainingPairs | None = None

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(
        self, x: Numbers, parameters: Numbers | None = None, *, grid: Grid | None = None
    ) -> Array:
        """The next frame of one sample."""
        states = as_inexact(x)[None]
        rows = None if parameters is None else as_inexact(parameters)[None]
        if not isinstance(states, Tracer):
            states = self._checked(np.asarray(states), grid)
        frames, space = self._frames(blanked(states, self.space.arrangement.fill or ()), grid)
        self._resolved.check_precision(frames.dtype, space.name)
        if isinstance(rows, np.ndarray):
            rows = np.asarray(checked_parameters(rows, 1, space))
        given = self.standardised(rows, 1, space.grid)
        new = self.unroll(jnp.asarray(self.scaling.encode(frames)), given, space.grid, 1)
        new = self.scaling.decode(self._resolved.widened(new, space.name))
        new = self.constraints.pin(new, frames[:, -1:], space.grid)
        if not isinstance(new, Tracer):
            self._check_bounded(np.asarray(new), frames[:, -1:], extrapolate=True)
        return space.from_field(new[0, 0])

    def rollout(
        self,
        initial: Indexed,
        steps: int,
        parameters: Indexed | None = None,
        *,
        grid: Grid | None = None,
        extrapolate: bool = False,
    ) -> Inexact[np.ndarray, "samples steps ..."]:
        """The next `steps` frames of many samples: checked, compiled, and a chunk at a time.

        `initial` is (samples, history, *state); with a history of one, (samples, *state) too.
        States far from those in training are refused, at the start or later, unless `extrapolate`
        is set.
        """
        require_counts(steps=steps)
        frames, space = self._frames(self._checked(initial, grid), grid)
        space.check_output_size(len(frames) * steps)
        parameters = checked_parameters(parameters, len(frames), space)
        given = self.standardised(
            None if parameters is None else parameters[:], len(frames), space.grid
        )
        if not extrapolate:
            self.novelty(initial, parameters, grid=grid).check().warn()
        future = self.run(frames, given, space.grid, steps)
        self._check_bounded(future, frames[:, -1:], extrapolate)
        return space.from_field(future)

    def _check_bounded(self, future: np.ndarray, start: np.ndarray, extrapolate: bool) -> None:
        def peaks(fields: np.ndarray) -> np.ndarray:
            with np.errstate(over="ignore", invalid="ignore"):
                sizes = np.where(np.isnan(start), 0, np.abs(self.scaling.encode(fields)))
            return sizes.reshape(*fields.shape[:2], -1).max(axis=2)

        usual = _USUAL_PEAK if self.seen is None else self.seen.peak
        limits = np.inf if extrapolate else _BLOWN_UP * np.maximum(peaks(start), usual)
        reached = np.concatenate([peaks(future[:, i : i + 1]) for i in range(future.shape[1])], 1)
        if (failed := ~(reached < limits)).any():
            step, sample = np.argwhere(failed.T)[0]
            overflows = not np.isfinite(reached[sample]).all()
            raise InputError(
                f"The rollout of sample {sample} "
                f"{'overflows' if overflows else 'blows up'}: at step {step + 1} it is far outside "
                "the training data's range. Check that the states are in that data's units, take "
                "fewer steps, or train for longer or with a larger `unroll`."
                + ("" if overflows else " If the growth is real, use --extrapolate.")
            )

    def novelty(
        self, initial: Indexed, parameters: Indexed | None = None, *, grid: Grid | None = None
    ) -> Novelty:
        """How unlike the training data each sample's last given frame and its parameters are."""
        frames, space = self._frames(self._checked(initial, grid), grid)
        # A constant channel of the states is carried along, so its own scaling does not mark it.
        is_still = np.equal(self.increments.deviation, 0)
        is_constant = is_still & (self.seen is not None and self.seen.constant)
        deviation = np.where(is_constant, 0, self.scaling.deviation)
        scaling = dataclasses.replace(self.scaling, deviation=tuple(deviation.tolist()))
        states = Quantity(space, scaling, is_input=True)
        inputs = [Given(space.from_field(frames[:, -1]), states, self.space.grid, self.seen)]
        parameters = checked_parameters(parameters, len(frames), space)
        own = self._parameter_quantity(parameters, len(frames), space.grid)
        if own and self.parameter_space and parameters is not None:
            inputs.append(Given(parameters, own, self.parameter_space.grid, self.parameters_seen))
        return Novelty.of(inputs)

    def run(self, frames: np.ndarray, given: AnyArray | None, grid: Grid, steps: int) -> np.ndarray:
        """`rollout` on fields, unchecked; `given` is from `standardised`."""
        samples = self.scaling.encode(frames), given
        new = on_devices(_unroll, samples, self.network.chunk(grid), self, grid, steps)
        with np.errstate(over="ignore", invalid="ignore"):
            new = self.scaling.decode(new.astype(np.result_type(new, frames), copy=False))
        return self.constraints.pin(new, frames[:, -1:], grid)

    def unroll(
        self,
        frames: Float[Array, "batch history *grid"],
        given: AnyArray | None,
        grid: Grid,
        steps: int,
    ) -> Float[Array, "batch steps *grid"]:
        """The next frames, as standardised fields: the pure function that training takes."""

        def advance(past: tuple[Array, ...]) -> tuple[Array, ...]:
            change = self.network.batch(self.features(past, given, grid), grid, grid)
            new = past[-1] + self.increments.decode(change.astype(frames.dtype))
            new = self.constraints.project(new, past[-1], grid, self.scaling, self.space.masked)
            return (*past[1:], new)

        orbit = iterate(advance, tuple(jnp.unstack(frames, axis=1)), steps, orbit=True)
        return orbit[-1][1:].swapaxes(0, 1)

    def features(self, frames: Sequence[Any], given: Any, grid: Grid) -> AnyArray:
        """The network's input: the last frame, the increments before it, any mask and parameters.

        Increments, since the frames themselves are too much alike to tell apart. For NumPy or JAX.
        """
        last = frames[-1]
        xp = last.__array_namespace__()
        changes = [self.increments.encode(b - a) for a, b in itertools.pairwise(frames)]
        parts = [self.filled(u, grid) for u in (last, *changes)]
        if self.space.masked:
            parts.append(_OUTSIDE * xp.isnan(last).any(axis=-1, keepdims=True).astype(last.dtype))
        if given is not None:
            given = self.filled(given, grid) if given.ndim == last.ndim else given
            given = xp.expand_dims(given, tuple(range(1, 1 + last.ndim - given.ndim)))
            given = xp.broadcast_to(given, (*last.shape[:-1], given.shape[-1]))
            parts.append(given.astype(last.dtype))
        return xp.concat(parts, axis=-1)

    def filled(self, fields: AnyArray, grid: Grid) -> Any:
        """Many fields, continued by interpolation over any places outside the domain."""
        return jax.vmap(lambda u: fill_gaps(u, grid))(fields) if self.space.masked else fields

    def standardised(self, parameters: ArrayT | None, count: int, grid: Grid) -> ArrayT | None:
        """The parameters of `count` samples as standardised fields, or vectors; None for none."""
        own = self._parameter_quantity(parameters, count, grid)
        if own is None or parameters is None:
            return None
        return own.scaling.encode(own.space.to_field(parameters))

    def _parameter_quantity(
        self, parameters: AnyArray | Stored | None, count: int, grid: Grid
    ) -> Quantity | None:
        space, scaling = self.parameter_space, self.parameter_scaling
        if space is None or scaling is None:
            if parameters is not None:
                raise InputError("This model was trained without `parameters`; leave them out.")
            return None
        space = space.on(grid) if space.grid.ndim else space
        if parameters is None or parameters.shape != (count, *space.shape):
            received = "none" if parameters is None else f"shape {parameters.shape}"
            raise InputError(
                f"This model needs `parameters` of shape {space.shape} for each of {count} "
                f"samples, but received {received}."
            )
        if not space.grid.ndim and isinstance(parameters, np.ndarray):
            check_finite(parameters, "parameters", gaps=False)
        if isinstance(parameters, np.ndarray):
            check_fills(parameters, space, scaling)
        scaling.check_precision(parameters.dtype, "parameters")
        return Quantity(space, scaling, is_input=True)

    def _checked(self, initial: Indexed, grid: Grid | None) -> np.ndarray:
        """Many samples' first states, with NaN for any stated fill values."""
        x = blank_fills(as_numbers(initial, self.space.name), self.space.arrangement.fill)[:]
        frames, space = self._frames(x, grid)
        self._resolved.check_precision(x.dtype, space.name)
        if has_geometry(frames, space.name) and not space.masked:
            raise InputError(
                f"{space.name!r} has NaN values, but had none in training, so this model knows no "
                "places outside the domain. Repair those samples, or train on such trajectories."
            )
        check_fills(x, space, self.scaling)
        return x

    @property
    def _resolved(self) -> Scaling:
        """The states' mean beside their change in a step, which their precision must resolve."""
        steps = np.clip(self.increments.deviation, _SMALLEST_STEP, 1) * self.scaling.deviation
        return dataclasses.replace(self.scaling, deviation=tuple(steps.tolist()))

    def _frames(self, x: ArrayT, grid: Grid | None) -> tuple[ArrayT, Space]:
        """Samples' histories as fields, with the space that they are in."""
        rank = len(self.space.shape)
        frames = x[:, None] if self.history == 1 and x.ndim == rank + 1 else x
        if frames.ndim != rank + 2 or frames.shape[1] != self.history:
            like = self.space.shape if self.history == 1 else (self.history, *self.space.shape)
            raise InputError(
                f"This model steps from {self.history} frame(s), laid out like {like} for each "
                f"sample, but received {x.shape[1:]}. Call it on one sample, and `rollout` on many."
            )
        space = self.space.holding(frames.shape[2:], grid)
        return space.to_field(frames), space

    def __str__(self) -> str:
        count = sum(a.size for a in jax.tree.leaves(split_parameters(self)[0]))
        lines = [
            f"Stepper around a {type(self.network).__name__}: {count:,} trained parameters",
            f"state {self.space.describe(None, None)}; history {self.history}",
            self.parameter_space and f"parameters: {self.parameter_space}",
            self.constraints.conserve_mean and "conserves the mean",
            self.constraints.dirichlet and f"boundary values {self.constraints.values or 'kept'}",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))

    __repr__ = __str__


def _unroll(samples: tuple[Array, Array | None], model: Stepper, grid: Grid, steps: int) -> Array:
    return model.unroll(*samples, grid, steps)
