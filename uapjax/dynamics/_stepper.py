import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float, Inexact

from .._errors import InputError, require_counts, require_kind
from .._frozen import split_parameters
from .._host import as_inexact, as_numbers, check_finite, on_devices
from .._types import AnyArray, ArrayT, Indexed, Numbers
from ..composition import iterate
from ..models import AbstractNetwork, Given, Novelty, Seen, TrainingPairs
from ..spaces import (
    Domain,
    Geometry,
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
from ._data import Constants, checked_parameters, has_mask
from ._meshes import Geometries, Meshes

# The value of the mask's channel outside the domain; with a tenth outside, its variance is near 1.
_OUTSIDE = 3
# A rollout has blown up at this many times the greatest standardised value in training or at its
# start. Without a summary of the training data, that value is taken to be the second number.
_BLOWN_UP, _USUAL_PEAK = 10, 4.0
# A step counts as at least this many deviations, since the network itself works in float32.
_SMALLEST_STEP = 0.01


class Start(NamedTuple):
    """Many samples' histories as checked fields, with their space and their constants."""

    frames: np.ndarray
    space: Space[Domain]
    constants: Constants


class Stepper(eqx.Module):
    """A learned time step: u(t + dt) = u(t) + an increment, from the last `history` frames.

    Call it on one state, or with a longer history on (history, *state), in the data's own layout
    and units and at any resolution. It is a pytree, so `jax.jit`, `jax.vmap` and `jax.grad` apply.

    `scaling` standardises the states, and `increments` the changes of standardised states.
    `dt` is the time between frames, if the data told it. If `space` is `masked`, NaN in a state
    marks places outside the domain, and stays there. `seen` and `parameters_seen` summarise the
    training data, for `novelty`, and `trained_on` has a hash of each trajectory's start.

    A model that was trained on meshes has a `geometry_space`, and each call needs a `geometry`.
    """

    network: AbstractNetwork
    space: Space[Domain]
    scaling: Scaling
    increments: Scaling
    history: int = eqx.field(static=True, default=1)
    constraints: Constraints = Constraints()
    parameter_space: Space[Domain] | None = None
    parameter_scaling: Scaling | None = None
    dt: float | None = eqx.field(static=True, default=None)
    seen: Seen | None = None
    parameters_seen: Seen | None = None
    trained_on: TrainingPairs | None = None
    geometry_space: Space[Domain] | None = None
    geometry_scaling: Scaling | None = None
    geometry_seen: Seen | None = None

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(
        self,
        x: Numbers,
        parameters: Numbers | None = None,
        *,
        grid: Grid | None = None,
        geometry: Geometry | None = None,
    ) -> Array:
        """The next frame of one sample."""
        states = as_inexact(x)[None]
        rows = None if parameters is None else as_inexact(parameters)[None]
        mesh = self._encoded_mesh(geometry, grid)
        if not isinstance(states, Tracer):
            states = self._checked(np.asarray(states), grid)
        frames, space = self._frames(blanked(states, self.space.arrangement.fill or ()), grid)
        if mesh is not None and mesh.shape[1] != space.grid.size:
            raise InputError(
                f"{space.name!r} has {space.grid.size} rows for a mesh of {mesh.shape[1]} nodes."
            )
        self._resolved.check_precision(frames.dtype, space.name)
        if isinstance(rows, np.ndarray):
            rows = np.asarray(checked_parameters(rows, 1, space))
        given = _after_geometry(mesh, self.standardised(rows, 1, space.grid))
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
        geometry: Geometries | None = None,
        extrapolate: bool = False,
    ) -> Inexact[np.ndarray, "samples steps ..."]:
        """The next `steps` frames of many samples: checked, compiled, and a chunk at a time.

        `initial` is (samples, history, *state); with a history of one, (samples, *state) too.
        States far from those in training are refused, at the start or later, unless `extrapolate`
        is set. On meshes, `geometry` is one that all samples share, or a list; the result is padded
        with NaN as `initial` is, or to the most nodes.
        """
        require_counts(steps=steps)
        start = self.start(initial, parameters, grid, self.meshes(geometry, initial, grid))
        start.space.check_output_size(len(start.frames) * steps)
        given = self.given(start.constants, len(start.frames), start.space.grid)
        if not extrapolate:
            self.novelty_of(start).check().warn()
        return start.space.from_field(
            self.future(start.frames, given, start.space.grid, steps, extrapolate)
        )

    def future(
        self,
        frames: np.ndarray,
        given: AnyArray | None,
        grid: Domain,
        steps: int,
        extrapolate: bool,
    ) -> np.ndarray:
        """As `run`, but a rollout that blows up is refused."""
        future = self.run(frames, given, grid, steps)
        self._check_bounded(future, frames[:, -1:], extrapolate)
        return future

    def start(
        self, initial: Indexed, parameters: Indexed | None, grid: Grid | None, meshes: Meshes | None
    ) -> Start:
        """The arguments of `rollout`, checked."""
        if meshes is not None:
            own = self.space
            initial = meshes.aligned(initial, own.name, own.channel_axis, own.arrangement.fill)
        frames, space = self._frames(self._checked(initial, grid, padded=meshes is not None), grid)
        parameters = checked_parameters(parameters, len(frames), space, meshes)
        return Start(frames, space, Constants(parameters, meshes))

    def meshes(self, geometry: Geometries | None, x: Indexed, grid: Grid | None) -> Meshes | None:
        """The checked meshes of the samples `x`; None for a model on a grid."""
        trained = self._geometry_quantity(geometry, grid)
        if trained is None or geometry is None:
            return None
        return Meshes.like(trained, geometry, x, self.space.channel_axis)

    def _encoded_mesh(self, geometry: Geometry | None, grid: Grid | None) -> Array | None:
        """One geometry, which may be traced, as a standardised batch."""
        if (trained := self._geometry_quantity(geometry, grid)) is None:
            return None
        require_kind("geometry", geometry, Geometry, "a `ux.Geometry`")
        return trained.encode_one(trained.grid.as_array(geometry))[None]

    def _geometry_quantity(self, geometry: object, grid: Grid | None) -> Quantity | None:
        space, scaling = self.geometry_space, self.geometry_scaling
        if space is None or scaling is None:
            if geometry is not None:
                raise InputError("This model was trained on a grid; leave out `geometry`.")
            return None
        if geometry is None or grid is not None:
            raise InputError("This model was trained on meshes; give a `geometry`, and no `grid`.")
        return Quantity(space, scaling, is_input=True)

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
        self,
        initial: Indexed,
        parameters: Indexed | None = None,
        *,
        grid: Grid | None = None,
        geometry: Geometries | None = None,
    ) -> Novelty:
        """How unlike the training data each sample's last given frame and its constants are."""
        meshes = self.meshes(geometry, initial, grid)
        return self.novelty_of(self.start(initial, parameters, grid, meshes))

    def novelty_of(self, start: Start) -> Novelty:
        frames, space, (parameters, meshes) = start
        # A constant channel of the states is carried along, so its own scaling does not mark it.
        is_still = np.equal(self.increments.deviation, 0)
        is_constant = is_still & (self.seen is not None and self.seen.constant)
        deviation = np.where(is_constant, 0, self.scaling.deviation)
        scaling = dataclasses.replace(self.scaling, deviation=tuple(deviation.tolist()))
        states = Quantity(space, scaling, is_input=True)
        inputs = [Given(space.from_field(frames[:, -1]), states, self.space.grid, self.seen)]
        own = self._parameter_quantity(parameters, len(frames), space.grid)
        if own and self.parameter_space and parameters is not None:
            inputs.append(Given(parameters, own, self.parameter_space.grid, self.parameters_seen))
        if meshes is not None and self.geometry_space is not None:
            trained = self.geometry_space.grid
            inputs.append(Given(meshes.array, meshes.quantity, trained, self.geometry_seen))
        return Novelty.of(inputs)

    def run(
        self, frames: np.ndarray, given: AnyArray | None, grid: Domain, steps: int
    ) -> np.ndarray:
        """`rollout` on fields, unchecked; `given` is from the method of that name."""
        samples = self.scaling.encode(frames), given
        new = on_devices(_unroll, samples, self.network.chunk(grid), self, grid, steps)
        with np.errstate(over="ignore", invalid="ignore"):
            new = self.scaling.decode(new.astype(np.result_type(new, frames), copy=False))
        return self.constraints.pin(new, frames[:, -1:], grid)

    def unroll(
        self,
        frames: Float[Array, "batch history *grid"],
        given: AnyArray | None,
        grid: Domain,
        steps: int,
    ) -> Float[Array, "batch steps *grid"]:
        """The next frames, as standardised fields: the pure function that training takes."""
        weights, has_nan = self.node_weights(given), self.space.masked or bool(self.space.mesh)

        def advance(past: tuple[Array, ...]) -> tuple[Array, ...]:
            change = self.network.batch(self.features(past, given, grid), grid, grid)
            new = past[-1] + self.increments.decode(change.astype(frames.dtype))
            new = self.constraints.project(new, past[-1], grid, self.scaling, has_nan, weights)
            return (*past[1:], new)

        orbit = iterate(advance, tuple(jnp.unstack(frames, axis=1)), steps, orbit=True)
        return orbit[-1][1:].swapaxes(0, 1)

    def node_weights(self, given: Any) -> Any:
        """Those in a batch's `given`, with NaN for padding; None if its meshes have none."""
        space = self.geometry_space
        return given[..., space.mesh] if space is not None and space.weighted else None

    def features(self, frames: Sequence[Any], given: Any, grid: Domain) -> AnyArray:
        """The network's input: the last frame, the increments before it, any mask and parameters.

        Increments, since the frames themselves are too much alike to tell apart. On meshes, the
        geometry comes before all of them. For NumPy or JAX.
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
            given, first = given.astype(last.dtype), self._geometry_channels
            parts = [given[..., :first], *parts, given[..., first:]]
        return xp.concat(parts, axis=-1)

    @property
    def _geometry_channels(self) -> int:
        return 0 if self.geometry_space is None else self.geometry_space.channels

    def filled(self, fields: AnyArray, grid: Domain) -> Any:
        """Many fields, continued by interpolation over any places outside the domain."""
        return jax.vmap(lambda u: fill_gaps(u, grid))(fields) if self.space.masked else fields

    def given(self, constants: Constants, count: int, grid: Domain) -> Any:
        """The constants of `count` samples as one standardised array: any geometry, then any
        parameters. None if there are neither."""
        parameters, meshes = constants
        rows = self.standardised(None if parameters is None else parameters[:], count, grid)
        return _after_geometry(meshes and meshes.quantity.encode(meshes.array), rows)

    def standardised(self, parameters: ArrayT | None, count: int, grid: Domain) -> ArrayT | None:
        """The parameters of `count` samples as standardised fields, or vectors; None for none."""
        own = self._parameter_quantity(parameters, count, grid)
        if own is None or parameters is None:
            return None
        return own.scaling.encode(own.space.to_field(parameters))

    def _parameter_quantity(
        self, parameters: AnyArray | Stored | None, count: int, grid: Domain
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

    def _checked(self, initial: Indexed, grid: Grid | None, padded: bool = False) -> np.ndarray:
        """Many samples' first states, with NaN for any stated fill values."""
        x = blank_fills(as_numbers(initial, self.space.name), self.space.arrangement.fill)[:]
        frames, space = self._frames(x, grid)
        self._resolved.check_precision(x.dtype, space.name)
        if has_mask(frames, space.name) and not (space.masked or padded):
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

    def _frames(self, x: ArrayT, grid: Grid | None) -> tuple[ArrayT, Space[Domain]]:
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


def _after_geometry(geometry: Any, parameters: Any) -> Any:
    """Both as channels on the nodes; or whichever there is."""
    if geometry is None or parameters is None:
        return parameters if geometry is None else geometry
    xp = geometry.__array_namespace__()
    fields = parameters[:, None] if parameters.ndim == 2 else parameters
    fields = xp.broadcast_to(fields, (*geometry.shape[:2], fields.shape[-1]))
    return xp.concat([geometry, fields], axis=-1)


def _unroll(samples: tuple[Array, Array | None], model: Stepper, grid: Domain, steps: int) -> Array:
    return model.unroll(*samples, grid, steps)
