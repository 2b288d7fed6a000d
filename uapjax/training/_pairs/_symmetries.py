"""Symmetries of a problem, which training applies at random to each sample.

Axes count on the grid that has more of them; the other grid lines up with its last axes. A side
that lacks an axis, such as a target that is a number, is left unchanged by it.
"""

import abc
import functools
from collections.abc import Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..._errors import InputError, require_kind
from ..._types import Numbers
from ...models import Operator, Scaling
from ...spaces import Axis, Pairs, by_factor, each, together
from .._selection._splitting import distinct
from ._objective import Batch

_Action = Numbers | Mapping[str, Numbers]


class AbstractSymmetry(eqx.Module):
    """`inputs` and `targets` say what happens to the channels: a sign for each, or a matrix.

    For a dictionary of quantities they may be dictionaries too, of those that change.
    """

    inputs: _Action = eqx.field(default=1.0, kw_only=True)
    targets: _Action = eqx.field(default=1.0, kw_only=True)

    @abc.abstractmethod
    def move(self, u: Array, axes: dict[int, Axis], draw: Array) -> Array:
        """Act on the points of a field, given its axes by number and a uniform draw from [0, 1)."""

    @abc.abstractmethod
    def flaw(self, axes: dict[int, Axis], others: dict[int, Axis]) -> str | None:
        """Why this is no symmetry of a grid, if it is not."""


class Flip(AbstractSymmetry):
    """Reflection of one axis."""

    axis: int = 0

    def move(self, u: Array, axes: dict[int, Axis], draw: Array) -> Array:
        if self.axis not in axes:
            return u
        i = list(axes).index(self.axis)
        return jnp.roll(jnp.flip(u, i), int(axes[self.axis].periodic), i)

    def flaw(self, axes: dict[int, Axis], others: dict[int, Axis]) -> str | None:
        if (axis := axes.get(self.axis)) is None:
            return None if self.axis in others else f"there is no axis {self.axis}"
        t = axis.points[1:] if axis.periodic else axis.points
        mirrored = np.allclose(t + t[::-1], sum(axis.bounds), rtol=0, atol=1e-6 * axis.length)
        return None if mirrored else "its points are not their own mirror image"


class Transpose(AbstractSymmetry):
    """The exchange of two axes."""

    first: int = 0
    second: int = 1

    def move(self, u: Array, axes: dict[int, Axis], draw: Array) -> Array:
        if self.first not in axes:
            return u
        return jnp.swapaxes(u, list(axes).index(self.first), list(axes).index(self.second))

    def flaw(self, axes: dict[int, Axis], others: dict[int, Axis]) -> str | None:
        alike = axes.get(self.first) == axes.get(self.second) and self.first in axes | others
        return None if alike else "the two axes must exist and be alike"


class Shift(AbstractSymmetry):
    """Translation along a periodic axis, by whole cells."""

    axis: int = 0

    def move(self, u: Array, axes: dict[int, Axis], draw: Array) -> Array:
        if self.axis not in axes:
            return u
        return jnp.roll(u, (draw * axes[self.axis].size).astype(int), list(axes).index(self.axis))

    def flaw(self, axes: dict[int, Axis], others: dict[int, Axis]) -> str | None:
        axis = axes.get(self.axis, others.get(self.axis))
        fits = axis and axis.periodic and not axis.uneven and others.get(self.axis, axis) == axis
        return None if fits else "the axis must be periodic, even, and alike on both sides"


def parse_symmetry(text: str) -> AbstractSymmetry:
    """'flip:0', 'shift:1', 'transpose' or 'transpose:0:2'."""
    name, *numbers = text.strip().lower().split(":")
    kind, most = {"flip": (Flip, 1), "shift": (Shift, 1), "transpose": (Transpose, 2)}.get(
        name, (None, 0)
    )
    if kind is None or len(numbers) not in (0, most) or not all(n.isdecimal() for n in numbers):
        raise InputError(f"Unknown symmetry {text!r}; use flip:AXIS, shift:AXIS or transpose.")
    return kind(*map(int, numbers))


class Augmentation:
    """Applies each of some symmetries, or not, to each sample of a batch."""

    def __init__(self, symmetries: Sequence[AbstractSymmetry | str], data: Pairs) -> None:
        self.symmetries = [parse_symmetry(s) if isinstance(s, str) else s for s in symmetries]
        for symmetry in self.symmetries:
            require_kind("symmetries", symmetry, AbstractSymmetry, 'like `Flip(0)` or "flip:0"')
        grids = [*each(data.domain.grid), *each(data.codomain.grid)]
        ndim = max(grid.ndim for grid in grids)
        self.axes = [dict(enumerate(grid.axes, ndim - grid.ndim)) for grid in grids]
        for symmetry in self.symmetries:
            fullest = max(self.axes, key=len)
            flaws = [symmetry.flaw(own, fullest) for own in (fullest, *self.axes)]
            on_meshes = any(grid.coordinates for grid in grids)
            flaw = "they are meshes" if on_meshes else next(filter(None, flaws), None)
            if flaw:
                raise InputError(
                    f"{type(symmetry).__name__} is not a symmetry of these grids: {flaw}. "
                    "Check the layout, or leave it out."
                )
        self.actions = [_actions(symmetry, data) for symmetry in self.symmetries]

    def describe(self) -> list[str]:
        return [f"{type(s).__name__}{list(vars(s).values())}" for s in self.symmetries]

    def kept_linear(self, data: Pairs) -> Pairs:
        """The pairs, with a linear scale for any quantity whose channels a symmetry changes."""
        scales = list(data.scales)
        for i, (space, _) in enumerate(data.inputs + data.targets):
            if not all(_is_identity(actions[i]) for actions in self.actions):
                if scales[i]:
                    raise InputError(
                        f"A symmetry changes {space.name!r}, so its scale must be linear."
                    )
                scales[i] = ()
        return data.replace(scales=scales)

    def expand(self, data: Pairs, copies: int, key: PRNGKeyArray) -> Pairs:
        """The pairs, followed by randomly transformed copies of them."""
        data = data.loaded()
        inputs, targets = data.quantities
        more = data[np.tile(np.arange(len(data)), copies)]
        arrays = [samples for _, samples in more.inputs + more.targets]
        own = inputs + targets
        fields = [np.asarray(q.encode(np.asarray(u))) for q, u in zip(own, arrays, strict=True)]
        scalings = [quantity.scaling for quantity in own]
        moved = jax.jit(lambda fields, key: self._moved(fields, scalings, key))(fields, key)
        for quantity, u, before, after in zip(own, arrays, fields, moved, strict=True):
            # The originals take the same rounding, so that an unchanged copy is merged with them.
            both = np.concatenate([before[: len(data)].astype(after.dtype), after[len(data) :]])
            np.asarray(u)[...] = quantity.decode(both.astype(before.dtype))
        return distinct(more)

    def __call__(self, model: Operator, batch: Batch, key: PRNGKeyArray) -> Batch:
        scalings = [*each(model.input_scaling), *each(model.target_scaling)]
        fields, count = (
            self._moved([*each(batch.x), *each(batch.y)], scalings, key),
            len(each(batch.x)),
        )
        return Batch(together(fields[:count]), together(fields[count:]), batch.weights)

    def _moved(
        self, fields: list[Array], scalings: list[Scaling], key: PRNGKeyArray
    ) -> list[Array]:
        def act(i: int, sample: list[Array], draws: Array) -> list[Array]:
            symmetry = self.symmetries[i]
            used = (draws[1] < 0.5) | isinstance(symmetry, Shift)
            given = zip(sample, self.axes, self.actions[i], scalings, strict=True)
            return [
                jnp.where(used, _mix(symmetry.move(u, axes, draws[0]), action, scaling), u)
                for u, axes, action, scaling in given
            ]

        all_draws = jax.random.uniform(key, (len(self.symmetries), len(fields[0]), 2))
        for i, draws in enumerate(all_draws):
            fields = jax.vmap(functools.partial(act, i))(fields, draws)
        return fields


def _actions(symmetry: AbstractSymmetry, data: Pairs) -> list[np.ndarray]:
    """For each quantity, the matrix that the symmetry applies to its channels."""
    matrices = []
    for side, option in ((data.domain, symmetry.inputs), (data.codomain, symmetry.targets)):
        for space, action in zip(side.factors, by_factor(side, option, "symmetry"), strict=True):
            action, count = 1.0 if action is None else action, space.array_channels
            if np.shape(action) not in ((), (count,), (count, count)):
                raise InputError(
                    f"A symmetry needs {count} signs or a {count}×{count} matrix for "
                    f"{space.name!r}, not {action}."
                )
            matrix = np.asarray(action) if np.ndim(action) == 2 else np.eye(count) * action
            matrices.append(np.kron(matrix, np.eye(space.channels // count)))
    return matrices


def _is_identity(matrix: np.ndarray) -> bool:
    return np.array_equal(matrix, np.eye(len(matrix)))


def _mix(u: Array, matrix: np.ndarray, scaling: Scaling) -> Array:
    """Apply a matrix, given in the data's units, to standardised channels. A mask is left alone."""
    if _is_identity(matrix):
        return u
    if scaling.scales:
        raise InputError(
            "A symmetry changes a quantity that this model has on a logarithmic scale."
        )
    count = len(matrix)
    u, mask = jnp.split(u, [count], axis=-1)
    images = scaling.encode(scaling.decode(np.r_[np.zeros((1, count)), np.eye(count)]) @ matrix.T)
    linear, gaps = images[1:] - images[0], jnp.isnan(u)
    mixed = jnp.where(gaps, 0, u) @ linear + np.array(images[0], ndmin=u.ndim)
    mixed = jnp.where(gaps.astype(u.dtype) @ np.abs(linear) > 0, jnp.nan, mixed).astype(u.dtype)
    return jnp.concat([mixed, mask], axis=-1)
