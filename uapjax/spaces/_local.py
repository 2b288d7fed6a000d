"""Interpolation and differentiation by local polynomials, on even and uneven grids."""

import functools
import math
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float, Int

from .._errors import InputError
from .._types import ArrayT, Numbers
from ._axis import Axis
from ._grid import Grid
from ._regridding import interpolant, regridded
from ._sphere import Sphere
from ._transform import BLOCK, along, as_float, at_each

# A stencil is applied as a dense matrix while its axis has at most this many points, and the
# matrix at most this many entries.
_DENSE_POINTS, _DENSE_ENTRIES = 256, 2**22
# On this many points, interpolation of degree 7 is exact to 1e-12 for the waves of a short axis.
_REFINED_POINTS = 2048
_TRIGONOMETRIC_POINTS, _LONG_POINTS = 32, 8192


def _neighbours(
    axis: Axis, t: Float[ArrayT, " n"], count: int
) -> tuple[Int[ArrayT, "n near"], Float[ArrayT, "n near"]]:
    """The `count` grid points around each coordinate, and their offsets from it."""
    xp = t.__array_namespace__()
    points, count = axis.points, min(count, axis.size)
    direction, points = 1 if points[0] < points[-1] else -1, xp.asarray(points)  # latitudes fall
    if axis.periodic:
        t = (t - axis.bounds[0]) % axis.length + axis.bounds[0]
    first = xp.searchsorted(direction * points, direction * t) - count // 2
    if not axis.periodic:
        first = xp.clip(first, 0, axis.size - count)
    turns, index = xp.divmod(first[:, None] + xp.arange(count)[None], axis.size)
    return index, points[index] + turns * axis.length - t[:, None]


def _is_trigonometric(axis: Axis) -> bool:
    return axis.periodic and not axis.uneven and axis.size <= _TRIGONOMETRIC_POINTS


def interpolation_weights(
    axis: Axis, t: Float[ArrayT, " n"]
) -> tuple[Int[ArrayT, "n near"], Float[ArrayT, "n near"]]:
    """Lagrange weights: cubic; on an even periodic axis, of degree 7, or trigonometric if short."""
    xp = t.__array_namespace__()
    if _is_trigonometric(axis):
        k = np.arange(axis.size // 2 + 1)
        shares = np.where(2 * k % axis.size, 2, 1) / axis.size
        turns = (t[:, None] - xp.asarray(axis.points[None], t.dtype)) / axis.length % 1
        waves = xp.cos(turns[..., None] * xp.asarray(2 * np.pi * k[None, None], t.dtype))
        weights = xp.sum(waves * xp.asarray(shares[None, None], t.dtype), axis=-1)
        return xp.broadcast_to(xp.arange(axis.size)[None], weights.shape), weights
    index, offset = _neighbours(axis, t, 8 if axis.periodic and not axis.uneven else 4)
    same = xp.eye(index.shape[1], dtype=bool)[None]
    gaps = xp.where(same, 1, offset[:, None, :] - offset[:, :, None])
    return index, xp.prod(xp.where(same, 1, offset[:, None, :] / gaps), axis=-1)


def _matrix(index: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    matrix = np.zeros((len(index), size))
    np.put_along_axis(matrix, index, weights, axis=1)
    return matrix


def _apply(index: np.ndarray, weights: np.ndarray, u: Array, axis: int) -> Array:
    if u.shape[axis] <= _DENSE_POINTS and len(index) * u.shape[axis] <= _DENSE_ENTRIES:
        return along(_matrix(index, weights, u.shape[axis]), u, axis)
    return _apply_runs(index[:, 0], weights, u, axis)


def _apply_runs(first: np.ndarray, weights: np.ndarray, u: Array, axis: int) -> Array:
    """Each row of weights is for a run of points from its `first`, which may wrap around."""
    shape = [len(first) if other == axis else 1 for other in range(u.ndim)]
    # The barrier keeps the compiler from working on these, and keeping copies.
    starts, factors = jax.lax.optimization_barrier(
        (jnp.asarray(first, np.int32), jnp.asarray(weights, u.dtype))
    )
    terms = [
        jnp.take(u, (starts + i) % u.shape[axis], axis, mode="clip") * factors[:, i].reshape(shape)
        for i in range(weights.shape[1])
    ]
    return functools.reduce(jnp.add, terms)


def _paired_axes(grid: Grid, onto: Grid) -> list[tuple[Axis, Axis]]:
    if grid.ndim != onto.ndim:
        raise InputError(f"Cannot move a function of {grid.ndim} variables to a {onto} grid.")
    pairs = list(zip(grid.axes, onto.axes, strict=True))
    for axis, new in pairs:
        (lower, upper), slack = axis.bounds, 1e-6 * axis.length
        if not axis.periodic and (new.bounds[0] < lower - slack or new.bounds[1] > upper + slack):
            raise InputError(f"The function is known on {axis.bounds}, not on all of {new.bounds}.")
    return pairs


def interpolate_axis(u: Array, grid: Grid, axis: int, t: Float[np.ndarray, " n"]) -> Array:
    """The values of `u` at the coordinates `t` of one axis."""
    line = grid.axes[axis]
    if len(t) <= BLOCK:
        return _apply(*interpolation_weights(line, t), u, axis)
    if _is_trigonometric(line):  # whose every weight is a sum over waves
        u = interpolate_axis(u, grid, axis, line.resized(_REFINED_POINTS).points)
        line = line.resized(_REFINED_POINTS)
    firsts, weights, block = [], [], max(BLOCK, line.size // 8)
    for start in range(0, len(t), block):
        index, own = interpolation_weights(line, t[start : start + block])
        firsts.append(index[:, 0].astype(np.int32))
        weights.append(own.astype(u.dtype))
    return _apply_runs(np.concatenate(firsts), np.concatenate(weights), u, axis)


def interpolate(u: Numbers, grid: Grid, where: Grid | Annotated[Numbers, "n ndim"]) -> Array:
    """The values of `u`, sampled on `grid`, on another grid or at a list of points.

    >>> grid = Grid(5)
    >>> round(float(interpolate(grid.points[:, 0] ** 3, grid, [[0.3]])[0]), 5)
    0.027
    """
    u = as_float(u)
    grid.check(u.shape)
    if isinstance(where, Grid):
        if isinstance(grid, Sphere) or isinstance(where, Sphere):
            return regridded(u, grid, where, smooth=False)
        for i, (axis, new) in reversed(list(enumerate(_paired_axes(grid, where)))):
            u = u if axis == new else interpolate_axis(u, grid, i, new.points)
        return u
    if isinstance(grid, Sphere):
        return at_each(interpolant(u, grid), points_in(grid, where))
    return at_each(functools.partial(_at_points, u, grid), points_in(grid, where))


def _at_points(u: Array, grid: Grid, points: Array) -> Array:
    index, weights = jnp.zeros((len(points), 1), int), jnp.ones((len(points), 1), u.dtype)
    for axis, t in zip(grid.axes, points.T, strict=True):
        near, factors = interpolation_weights(axis, t)
        index = (index[:, :, None] * axis.size + near[:, None]).reshape(len(t), -1)
        weights = (weights[:, :, None] * factors[:, None]).reshape(len(t), -1)
    values = jnp.sum(u.reshape(grid.size, -1)[index] * weights[..., None], axis=1)
    return values.reshape(len(points), *u.shape[grid.ndim :])


def points_in(grid: Grid, points: Numbers) -> Float[Array, "n ndim"]:
    """As `as_points`, and refusing any that are known to lie outside the grid's box."""
    points = as_points(points, grid.ndim)
    for axis, t in zip(
        grid.axes, () if isinstance(points, Tracer) else np.asarray(points).T, strict=False
    ):
        if not (axis.periodic or np.all(np.abs(t - np.mean(axis.bounds)) <= 0.50001 * axis.length)):
            raise InputError(
                f"Points must lie inside the domain, and one axis spans {axis.bounds}."
            )
    return points


def as_points(points: Numbers, ndim: int) -> Float[Array, "n ndim"]:
    """Points as rows of coordinates. In one dimension, a flat list is accepted."""
    points = as_float(points)
    points = points[:, None] if points.ndim == 1 and ndim == 1 else points
    if points.ndim != 2 or points.shape[1] != ndim:
        raise InputError(f"Expected points of shape (n, {ndim}), but received {points.shape}.")
    return points


def coarsening(axis: Axis, coarse: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that restrict to a coarser axis and that interpolate back."""
    sample = _matrix(*interpolation_weights(axis, coarse.points), axis.size)
    back = _matrix(*interpolation_weights(coarse, axis.points), coarse.size)
    weighted = back.T * axis.weights
    fitted = np.linalg.pinv(weighted @ back, rtol=0.04, hermitian=True) @ weighted
    return sample + fitted - fitted @ back @ sample, back


def restrict(u: Numbers, grid: Grid, onto: Grid) -> Array:
    """The function on `onto` whose interpolant is nearest to `u` in L².

    Unlike point values, this does not alias fine detail onto a coarse grid. What the samples
    leave undetermined (all of it, on a finer grid) is filled in by interpolation.
    """
    u = as_float(u)
    grid.check(u.shape)
    if isinstance(grid, Sphere) or isinstance(onto, Sphere):
        return regridded(u, grid, onto, smooth=True)
    for i, (axis, new) in enumerate(_paired_axes(grid, onto)):
        if axis.size > 2 * (most := max(_LONG_POINTS, 8 * new.size)):
            u, axis = _averaged(u, axis, i, math.ceil(axis.size / most))
        if new.size < axis.size:
            u = along(coarsening(axis, new)[0], u, i)
        elif new != axis:
            u = interpolate_axis(u, grid, i, new.points)
    return u


def _averaged(u: Array, axis: Axis, i: int, run: int) -> tuple[Array, Axis]:
    """Means over runs of points, at their centroids, which spare a long axis its dense matrix."""
    groups = np.arange(axis.size) // run
    shares = axis.weights / np.bincount(groups, axis.weights)[groups]
    centroids = tuple(np.bincount(groups, shares * axis.points).tolist())
    lines = jnp.moveaxis(u, i, 0)
    weighted = lines * jnp.asarray(np.expand_dims(shares, tuple(range(1, u.ndim))), u.dtype)
    means = jax.ops.segment_sum(weighted, groups, len(centroids), indices_are_sorted=True)
    return jnp.moveaxis(means, 0, i), Axis(len(centroids), axis.layout, axis.bounds, centroids)


def derivative(u: Numbers, grid: Grid, axis: int = 0, order: int = 1) -> Array:
    """A partial derivative in the domain's units, by differences of fourth order at every point.

    The stencil wraps around a periodic axis and is one-sided at the ends of any other.
    """
    if not -grid.ndim <= axis < grid.ndim:
        raise InputError(f"A grid of shape {grid.shape} has no axis {axis}.")
    u, line, axis = as_float(u), grid.axes[axis], axis % grid.ndim
    grid.check(u.shape)
    if not 0 <= order < line.size:
        raise InputError(f"On {line.size} points, `order` is 0 to {line.size - 1}, not {order}.")
    # Searching from just before each point keeps rounding from shifting its stencil.
    nudge = np.diff(line.points).min() * 1e-3
    index, offset = _neighbours(line, line.points - nudge, order + 4)
    offset = offset - nudge
    step = np.abs(offset).max(axis=1, keepdims=True)
    powers = (offset / step)[:, None, :] ** np.arange(index.shape[1])[:, None]
    weights = np.linalg.inv(powers)[:, :, order] * math.factorial(order) / step**order
    # Rounded weights do not sum to zero, so a large constant would leak into the result.
    level = jnp.take(u, np.zeros(1, int), axis) if order else 0
    return _apply(index, weights, u - level, axis)
