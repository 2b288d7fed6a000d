"""The plain residual of a trained model: what is left of the equation at each point."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Inexact

from .._errors import InputError, require_callable, require_kind
from .._host import check_finite, in_chunks
from .._types import Data
from ..dynamics import Stepper
from ..models import Operator
from ..spaces import Grid, Pairs, Side, Space, single
from ._boundary import ENDS, AbstractCondition, Boundary, conditions_of
from ._rollouts import in_space, rolled_out
from ._system import as_residual

# About how many values of the output are differentiated at once.
_CHUNK_VALUES = 2**18
_NEEDS_COMPLETE = "An equation needs complete fields; fill their gaps, or leave those samples out."


class Face(NamedTuple):
    """A condition's left side less its right side, on one face of the box.

    `values` is laid out as the outputs are, without this `axis`. For a condition on one channel,
    it has no channel axis.
    """

    condition: AbstractCondition
    axis: int
    end: str
    values: np.ndarray


@dataclasses.dataclass(frozen=True, repr=False)
class Residual:
    """What is left of an equation and of its boundary conditions, in their own units."""

    values: Inexact[np.ndarray, "samples ..."]
    """The equation's value at each point of each sample, laid out as the outputs are."""
    faces: list[Face]
    """An entry for each condition on each of its faces."""
    space: Space
    """The space of the outputs. The values lie at `space.grid.points`."""

    @classmethod
    def of(
        cls,
        equation: Callable[..., Array],
        data: Pairs,
        boundary: Boundary = (),
        *,
        target: str | None = None,
    ) -> Self:
        """The residual of given pairs. For exact solutions, it is the error of the stencils."""
        require_kind("data", data, Pairs, "`ux.Pairs(x, y)`")
        _check_plain(data)
        x, u = jax.tree.map(lambda samples: samples[:], (data.x, data.y))
        for space, samples in data.targets:
            check_finite(samples, space.name, gaps=False, if_nan=_NEEDS_COMPLETE)
        space = _space_of(data.codomain, target)
        return cls(*_measured(equation, conditions_of(boundary), x, u, space), space)

    @property
    def by_place(self) -> np.ndarray:
        """The root mean square over the samples, shaped like one output."""
        return np.sqrt(np.mean(self._squares, axis=0))

    @property
    def by_sample(self) -> np.ndarray:
        """The root mean square over the domain, by its quadrature; by channel, if there are any."""
        weights = self.space.grid.weights
        squares = self._squares
        if self.space.channel_axis == "first":
            squares = np.moveaxis(squares, 1, -1)
        means = np.tensordot(
            weights / weights.sum(), np.moveaxis(squares, 0, weights.ndim), weights.ndim
        )
        return np.sqrt(means)

    @property
    def _squares(self) -> np.ndarray:
        return np.abs(self.values).astype(float) ** 2

    def __str__(self) -> str:
        sizes = np.abs(self.values)
        if self.space.channel_axis == "first":
            sizes = np.moveaxis(sizes, 1, -1)
        sample, *index = np.unravel_index(sizes.argmax(), sizes.shape)
        grid = self.space.grid
        point = ", ".join(f"{t:.4g}" for t in grid.points[*index[: grid.ndim]])
        lines = [
            f"residual: RMS {np.sqrt(np.mean(self.by_sample**2)):.3g} over {len(sizes)} samples; "
            f"largest {sizes.max():.3g}, in sample {sample} at ({point})"
        ]
        lines += [
            f"{type(condition).__name__} at the {end} end of axis {axis}: "
            f"largest {np.abs(values).max():.3g}"
            for condition, axis, end, values in self.faces
        ]
        return "\n".join(lines)

    __repr__ = __str__


def residual(
    model: Operator | Stepper,
    equation: Callable[..., Array],
    inputs: Data,
    boundary: Boundary = (),
    *,
    target: str | None = None,
    **options: Any,
) -> Residual:
    """`equation(x, u, grid)` for the model's output u at each input x, however it was trained.

    Inputs or targets that are dictionaries reach the equation as such. `target` then names the one
    whose grid and shape the equation has, and that the `boundary` conditions concern. The
    `options` are those of `Operator.predict`.

    For a stepper, `inputs` are first states, and the `options` are those of `rollout`, with
    `steps`. Then u is the first state and its rollout, on a grid whose axis 0 is the time since
    that state, and x has the options that are arrays, such as `parameters`, by name. Give `dt`,
    the length of a step, if neither the training data nor `times` tell it.
    """
    require_kind("model", model, Operator | Stepper, "a trained `Operator` or `Stepper`")
    conditions = conditions_of(boundary)
    if isinstance(model, Stepper):
        x, u, space = rolled_out(model, inputs, **options)
        space, conditions = _space_of(space, target), in_space(conditions, space)
    else:
        _check_plain(model)
        x = jax.tree.map(lambda samples: samples[:], model.inputs(inputs))
        shapes = model.domain.give([samples.shape[1:] for samples in model.domain.take(x)])
        codomain = model.spaces(shapes, options.get("grid"), options.get("onto"))[1]
        space, u = _space_of(codomain, target), model.predict(x, **options)
    return Residual(*_measured(equation, conditions, x, u, space), space)


def _check_plain(owner: Operator | Pairs) -> None:
    if owner.embedding or owner.codebook or any(own.mesh for own in owner.domain.factors):
        raise InputError("A residual needs arrays on grids: no mesh, embedding or codebook.")


def _space_of(codomain: Side, target: str | None) -> Space:
    """That of the target which the equation is shaped like."""
    fields = {space.name: space for space in codomain.factors if space.grid.ndim}
    if not fields:
        raise InputError(f"A residual needs a field, but {codomain.name!r} is {codomain}.")
    if target is None and len(fields) == 1:
        (target,) = fields
    if target not in fields:
        raise InputError(f"`target` must name the equation's field: one of {', '.join(fields)}.")
    if fields[target].masked:
        raise InputError(
            f"{target!r} has places outside its domain, which the stencils would reach into. A "
            "residual needs a whole box."
        )
    return single(fields[target], "A residual")


def _measured(
    equation: Callable[..., Array],
    conditions: Sequence[AbstractCondition],
    x: Any,
    u: Any,
    space: Space,
) -> tuple[np.ndarray, list[Face]]:
    require_callable("equation", equation, "a function `(x, u, grid)`", None, None, None)
    if conditions and space.complex:
        raise InputError("Boundary conditions are for real fields; leave them out.")
    places = [(condition, *face) for condition in conditions for face in condition.faces(space)]

    def one(x: Any, u: Any) -> tuple[Array, list[Array]]:
        field = space.to_field(u[space.name] if isinstance(u, Mapping) else u)
        defects = [own.defect(x, field, space, axis, end) for own, axis, end in places]
        return as_residual(equation(x, u, space.grid), space), defects

    compiled = jax.jit(jax.vmap(one))
    chunk = _CHUNK_VALUES // (space.grid.size * space.channels)
    values, defects = in_chunks(lambda samples: compiled(*samples), (x, u), chunk)
    faces = []
    for (condition, axis, end), fields in zip(places, defects, strict=True):
        fields = fields.squeeze(1 + axis)
        if condition.channel is None:
            others = space.grid.axes[:axis] + space.grid.axes[axis + 1 :]
            fields = space.on(Grid(*others)).from_field(fields)
        else:
            fields = fields[..., condition.channel]
        faces.append(Face(condition, axis, ENDS[end], fields))
    return values, faces
