"""SOAP's preconditioner, and the renewal of its bases."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, PyTree, Scalar

from ..._host import accelerated

# Below this size a preconditioner gains nothing. Above it the eigenvectors cost too much, so a
# longer side may be cut into blocks.
_SMALLEST, _LARGEST, _BLOCK = 9, 256, 128
# On an accelerator a renewal costs many steps, so after so many they come this much more seldom.
_EARLY_RENEWALS, _SELDOM = 8, 4


class _Moments(NamedTuple):
    """`first` has its array's shape. For a wide matrix, the rest are for each of its blocks."""

    first: Array
    second: Array
    covariances: tuple[Array, ...]
    bases: tuple[Array, ...]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Renewal:
    """When SOAP's bases are renewed, and whether its update does that or the caller does."""

    every: int
    by_caller: bool = False

    def due(self, step: Any) -> Any:
        is_late = self.by_caller and step > _EARLY_RENEWALS * self.every
        return (step < 5) | (step % (self.every * (_SELDOM if is_late else 1)) == 0)


class SoapState(NamedTuple):
    steps: Scalar
    moments: PyTree
    renewal: Renewal


def scale_by_soap(
    b1: float = 0.9, b2: float = 0.99, refresh: int = 25, eps: float = 1e-12, blocks: bool = False
) -> optax.GradientTransformation:
    """SOAP (Vyas et al., 2024): Adam in the eigenbases of GGᵀ and GᵀG, for each gradient G.

    The bases are renewed every `refresh` steps. This applies to matrices, and stacks of them, with
    sides from 9 to 256. With `blocks`, a longer side is cut into blocks. Other arrays get Adam.
    """

    def start(p: Array) -> _Moments:
        if p.ndim not in (2, 3) or min(p.shape[-2:]) < _SMALLEST:
            return _for_adam(p)
        if max(p.shape[-2:]) > _LARGEST and not blocks:
            return _for_adam(p)
        second = jnp.zeros(_shape_in_blocks(p.shape), p.dtype)
        shapes = [(*second.shape[:-2], n, n) for n in second.shape[-2:]]
        zeros = lambda: tuple(jnp.zeros(shape, p.dtype) for shape in shapes)
        return _Moments(jnp.zeros_like(p), second, zeros(), zeros())

    def observed(g: Array, old: _Moments) -> tuple[Array, ...]:
        g = _in_blocks(g, old.second.shape)
        products = (g @ g.mT, g.mT @ g) if old.covariances else ()
        return tuple(b2 * c + (1 - b2) * p for c, p in zip(old.covariances, products, strict=True))

    def advance(
        g: Array, old: _Moments, covariances: tuple, bases: tuple, step: Scalar
    ) -> tuple[Array, _Moments]:
        first = b1 * old.first + (1 - b1) * g

        def rotated(a: Array) -> Array:
            return bases[0].mT @ _in_blocks(a, old.second.shape) @ bases[1] if bases else a

        second = b2 * old.second + (1 - b2) * rotated(g) ** 2
        unbias = (jnp.sqrt(1 - b2**step) / (1 - b1**step)).astype(g.dtype)
        # A new basis can put momentum where the second moment is still near zero.
        update = jnp.clip(unbias * rotated(first) / (jnp.sqrt(second) + eps), -1, 1)
        update = _joined(bases[0] @ update @ bases[1].mT, g.shape) if bases else update
        return update, _Moments(first, second, covariances, bases)

    def init(params: Any) -> SoapState:
        moments = [start(p) for p in jax.tree.leaves(params)]
        return SoapState(jnp.zeros((), jnp.int32), moments, Renewal(refresh))

    @jax.default_matmul_precision("highest")
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, SoapState]:
        gradients, structure = jax.tree.flatten(updates)
        step = state.steps + 1
        covariances = list(map(observed, gradients, state.moments))
        bases = [old.bases for old in state.moments]
        if not state.renewal.by_caller:
            due = state.renewal.due(step)
            bases = lax.cond(due, lambda: _eigenvectors(covariances), lambda: bases)
        parts = zip(gradients, state.moments, covariances, bases, strict=True)
        results = [advance(*part, step) for part in parts]
        directions = jax.tree.unflatten(structure, [direction for direction, _ in results])
        return directions, SoapState(step, [moments for _, moments in results], state.renewal)

    return optax.GradientTransformation(init, update)  # pyright: ignore[reportArgumentType]


def _for_adam(p: Array) -> _Moments:
    return _Moments(jnp.zeros_like(p), jnp.zeros_like(p), (), ())


def _shape_in_blocks(shape: tuple[int, ...]) -> tuple[int, ...]:
    """For a wide matrix: (…, blocks down, blocks across, a block's rows, its columns)."""
    counts = [1 if n <= _LARGEST else math.ceil(n / _BLOCK) for n in shape[-2:]]
    sides = [math.ceil(n / count) for n, count in zip(shape[-2:], counts, strict=True)]
    return shape if counts == [1, 1] else (*shape[:-2], *counts, *sides)


def _in_blocks(a: Array, shape: tuple[int, ...]) -> Array:
    """Padded with zeros to fill the last blocks."""
    if a.shape == shape:
        return a
    *stack, down, across, rows, columns = shape
    margins = [(0, down * rows - a.shape[-2]), (0, across * columns - a.shape[-1])]
    padded = jnp.pad(a, [(0, 0)] * len(stack) + margins)
    return padded.reshape(*stack, down, rows, across, columns).swapaxes(-3, -2)


def _joined(blocks: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `_in_blocks`."""
    if blocks.shape == shape:
        return blocks
    *stack, down, across, rows, columns = blocks.shape
    padded = blocks.swapaxes(-3, -2).reshape(*stack, down * rows, across * columns)
    return padded[..., : shape[-2], : shape[-1]]


def without_blocks(optimiser: optax.GradientTransformation) -> optax.GradientTransformation:
    """As in checkpoint format 1, where SOAP left wide matrices to Adam."""

    def plain(soap: SoapState) -> SoapState:
        is_wide = lambda own: own.second.shape != own.first.shape
        moments = [_for_adam(own.first) if is_wide(own) else own for own in soap.moments]
        return soap._replace(moments=moments)

    return optimiser._replace(init=lambda params: _with_each_soap(plain, optimiser.init(params)))


def renewals(state: PyTree) -> list[Renewal]:
    """That of each SOAP in an optimiser's state."""
    return [part.renewal for part in jax.tree.leaves(state, _is_soap) if _is_soap(part)]


def left_to_caller(state: PyTree) -> PyTree:
    """The state, for updates with no branch in them. The caller must use `renewed` when due."""
    leave = lambda soap: soap._replace(renewal=Renewal(soap.renewal.every, by_caller=True))
    return _with_each_soap(leave, state)


def renewed(state: PyTree) -> PyTree:
    """The state with each SOAP's bases computed from its covariances."""

    def renew(soap: SoapState) -> SoapState:
        bases = _eigenvectors([old.covariances for old in soap.moments])
        moments = [old._replace(bases=new) for old, new in zip(soap.moments, bases, strict=True)]
        return soap._replace(moments=moments)

    return _with_each_soap(renew, state)


def _is_soap(part: object) -> bool:
    return isinstance(part, SoapState)


def _with_each_soap(change: Callable[[SoapState], SoapState], state: PyTree) -> PyTree:
    return jax.tree.map(
        lambda part: change(part) if _is_soap(part) else part, state, is_leaf=_is_soap
    )


def _eigenvectors(covariances: PyTree) -> PyTree:
    """Those of every matrix in a pytree, with the matrices of each size solved together."""
    leaves, structure = jax.tree.flatten(covariances)
    solve = lambda c: lax.linalg.eigh(c, symmetrize_input=False)[0]
    # On a CPU a batched solve waits for the thread pool that it runs in, which can deadlock.
    each = solve if accelerated() else functools.partial(lax.map, solve)
    kind = lambda i: (leaves[i].shape[-1], leaves[i].dtype.name)
    for (n, _), group in itertools.groupby(sorted(range(len(leaves)), key=kind), kind):
        stacks = {i: leaves[i].reshape(-1, n, n) for i in group}
        ends = np.cumsum([len(stack) for stack in stacks.values()])[:-1]
        solved = jnp.split(each(jnp.concat(list(stacks.values()))), ends)
        for i, vectors in zip(stacks, solved, strict=True):
            leaves[i] = vectors.reshape(leaves[i].shape)
    return structure.unflatten(leaves)
