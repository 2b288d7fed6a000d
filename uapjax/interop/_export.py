from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .._errors import InputError
from ..models import Operator, Scaling

# The most that rounding may move a value, as a share of the data's deviation.
_ROUNDING = 1e-3


def export(
    model: Callable[..., PyTree],
    *sample: PyTree,
    platforms: Sequence[str] = ("cpu", "cuda", "tpu"),
    **options: Any,
) -> jax.export.Exported:
    """Export a model as a program that contains its weights and needs only JAX to run.

    The program computes `model(*sample, **options)` for a batch of any size. `sample` is one input,
    and gives only the shapes. Save the bytes from `.serialize()`, and run them with
    `jax.export.deserialize(content).call(batch)`.

    In place of a `Geometry`, the program takes the array that `model.inputs` makes from it. Pad
    smaller meshes with rows of NaN, up to the size of `sample`.
    """
    if not jax.tree.leaves(sample):
        raise InputError("Give one input for its shape, as in `export(model, x[0])`.")
    _check_rounding(model)
    (batch,) = jax.export.symbolic_shape("batch")
    if isinstance(model, Operator) and model.embedding is None:
        given = zip(model.domain.factors, model.domain.take(sample[0]), strict=True)
        sample = (model.domain.give([own.grid.as_array(x) for own, x in given]), *sample[1:])
    shapes = jax.tree.map(lambda a: _batched(a, batch), sample)
    program = jax.jit(jax.vmap(lambda *x: model(*x, **options)))
    return jax.export.export(program, platforms=platforms)(*shapes)


def _batched(leaf: Any, batch: Any) -> jax.ShapeDtypeStruct:
    if isinstance(leaf, str | bytes):
        raise InputError("An exported program takes only arrays, so its inputs cannot be strings.")
    return jax.ShapeDtypeStruct((batch, *np.shape(leaf)), jnp.result_type(leaf))


def _check_rounding(model: Any) -> None:
    """`predict` centres float64 data before it is rounded, and a float32 program cannot."""
    if jnp.result_type(float) == np.float64:
        return
    for part in jax.tree.leaves(model, is_leaf=lambda part: isinstance(part, Scaling)):
        if isinstance(part, Scaling) and part.needs_float64(_ROUNDING):
            raise InputError(
                "Float32 cannot resolve this model's data, whose mean is much larger than its "
                "spread. Export and run it inside `jax.enable_x64()`, or centre the data before "
                "fitting."
            )
