"""Symmetries of a problem, which training applies at random to each sample.

Axes count on the grid that has more of them; the other grid lines up with its last axes. A side
that lacks an axis, such as a target that is a number, is left unchanged by it.
"""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..._errors import InputError
from ...models import Operator, Scaling
from ...spaces import Axis, Grid, Pairs
from .._selection._splitting import distinct
from ._objective import Batch


class AbstractSymmetry(eqx.Module):
    """`inputs` and `targets` say what happens to the channels: a sign for each, or a matrix."""

    inputs: Any = eqx.field(default=1.0, kw_only=True)
    targets: Any = eqx.field(default=1.0, kw_only=True)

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
        grids: list[Grid] = [data.domain.grid, data.codomain.grid]
        ndim = max(grid.ndim for grid in grids)
        self.axes = [dict(enumerate(grid.axes, ndim - grid.ndim)) for grid in grids]
        for symmetry in self.symmetries:
            flaw = symmetry.flaw(self.axes[0], self.axes[1]) or symmetry.flaw(
                self.axes[1], self.axes[0]
            )
            if flaw or data.domain.mesh:
                raise InputError(
                    f"{type(symmetry).__name__} is not a symmetry of these grids: "
                    f"{flaw or 'they are meshes'}. Check the layout, or leave it out."
                )

    def describe(self) -> list[str]:
        return [f"{type(s).__name__}{list(vars(s).values())}" for s in self.symmetries]

    def expand(self, data: Pairs, copies: int, key: PRNGKeyArray) -> Pairs:
        """The pairs, followed by randomly transformed copies of them."""
        data = data.loaded()
        model: Any = Operator.around(None, data)  # pyright: ignore[reportArgumentType]
        sides = ((data.domain, model.input_scaling), (data.codomain, model.target_scaling))
        more = data[np.tile(np.arange(len(data)), copies)]
        new = (more.x, more.y)
        x, y = (
            scaling.encode(space.to_field(u))
            for (space, scaling), u in zip(sides, new, strict=True)
        )
        moved = jax.jit(self)(model, Batch(x, y, jnp.ones(len(x))), key)
        for (space, scaling), u, before, after in zip(sides, new, (x, y), moved[:2], strict=True):
            # The originals take the same rounding, so that an unchanged copy is merged with them.
            fields = np.concatenate([before[: len(data)].astype(after.dtype), after[len(data) :]])
            u[...] = space.from_field(scaling.decode(fields.astype(u.dtype)))
        return distinct(more)

    def __call__(self, model: Operator, batch: Batch, key: PRNGKeyArray) -> Batch:
        def act(
            symmetry: AbstractSymmetry, x: Array, y: Array, draws: Array
        ) -> tuple[Array, Array]:
            moved_x = _mix(
                symmetry.move(x, self.axes[0], draws[0]), symmetry.inputs, model.input_scaling
            )
            moved_y = _mix(
                symmetry.move(y, self.axes[1], draws[0]), symmetry.targets, model.target_scaling
            )
            used = (draws[1] < 0.5) | isinstance(symmetry, Shift)
            return jnp.where(used, moved_x, x), jnp.where(used, moved_y, y)

        x, y = batch.x, batch.y
        all_draws = jax.random.uniform(key, (len(self.symmetries), len(x), 2))
        for symmetry, draws in zip(self.symmetries, all_draws, strict=True):
            x, y = jax.vmap(lambda x, y, draws, s=symmetry: act(s, x, y, draws))(x, y, draws)
        return Batch(x, y, batch.weights)


def _mix(u: Array, action: Any, scaling: Scaling) -> Array:
    """Apply signs or a matrix, given in the data's units, to standardised channels."""
    count = u.shape[-1]
    if np.shape(action) not in ((), (count,), (count, count)):
        raise InputError(
            f"A symmetry needs {count} signs or a {count}×{count} matrix, not {action}."
        )
    matrix = np.asarray(action) if np.ndim(action) == 2 else np.eye(count) * action
    if np.array_equal(matrix, np.eye(count)):
        return u
    images = scaling.encode(scaling.decode(np.r_[np.zeros((1, count)), np.eye(count)]) @ matrix.T)
    linear, gaps = images[1:] - images[0], jnp.isnan(u)
    mixed = jnp.where(gaps, 0, u) @ linear + np.array(images[0], ndmin=u.ndim)
    return jnp.where(gaps.astype(u.dtype) @ np.abs(linear) > 0, jnp.nan, mixed).astype(u.dtype)


def thin(model: Operator, batch: Batch, key: PRNGKeyArray) -> Batch:
    """Drop up to a third of each mesh's nodes, since a function is not its sampling."""
    draws = jax.random.uniform(key, (len(batch.x), batch.x.shape[1] + 1))
    present = ~jnp.isnan(batch.x[..., : model.domain.mesh]).any(axis=-1)
    draws, rate = jnp.where(present, draws[:, 1:], 0), draws[:, :1] / 3
    dropped = (draws < jnp.minimum(rate, draws.max(axis=1, keepdims=True)))[..., None]
    return Batch(
        jnp.where(dropped, jnp.nan, batch.x), jnp.where(dropped, jnp.nan, batch.y), batch.weights
    )
