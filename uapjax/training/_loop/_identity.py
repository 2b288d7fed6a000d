"""What makes two runs the same run, in terms that hold on another machine or library version."""

import hashlib
import types
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PyTree

from ..._frozen import split_parameters
from ..._host import Samples, Stored, parts, spread
from ...spaces import Domain, Grid, Nodes, Pairs, Product, Scaling, Space
from ._checkpoints import Settings
from ._step import start, step
from ._task import Task

_PROBED = 64


def data_settings(model: PyTree, samples: PyTree) -> Settings:
    """What a refusal can name, and all that version 1 kept."""
    spaces = [space for side in _parts(model, Space | Product) for space in side.factors]
    scalings = _parts(model, Scaling)
    leaves = [] if isinstance(samples, Iterator) else jax.tree.leaves(samples)
    return {
        "data's shape": ([a.shape for a in leaves], 0),
        "data's grid": ([[_outline(s.grid), s.channels] for s in spaces], 0),
        "data": ([value for s in scalings for value in (*s.mean, *s.deviation)], 1e-11),
        "data or its order": ([_probe(a[spread(len(a), _PROBED)]) for a in leaves], 1e-5),
    }


def value_settings(task: Task) -> Settings:
    """A digest of every value. A loader's batches are left out, being unknown as yet."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(task.samples if task.data is None else task.data):
        for samples in _arrays(leaf):
            for part in parts(samples):
                digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8))
    return {"data's values": (digest.hexdigest()[:16], 0)}


def _arrays(leaf: object) -> list[Samples]:
    if isinstance(leaf, Pairs):
        # Codes and an embedding's coordinates were computed here, so `data_settings` sees to them.
        inputs = [] if leaf.embedding else [x for _, x in leaf.inputs]
        targets = [y for _, y in leaf.targets]
        if leaf.codebook:
            targets = [np.asarray(leaf.words).astype(str)]
        return [*inputs, *targets, leaf.weights]
    if isinstance(leaf, Iterator):
        return []
    return [leaf if isinstance(leaf, Stored) else np.atleast_1d(np.asarray(leaf))]


def model_settings(
    model: PyTree, optimiser: optax.GradientTransformation, version: int
) -> Settings:
    """An optimiser is a pair of closures, so it is known by what it does to a small problem.

    Across the gradient, SOAP's steps there are rounding noise. So weight decay is measured by the
    difference between two starts. Version 1 kept the noise, and only its size can be compared.
    """
    parameters = split_parameters(model)[0]
    shapes = [f"{a.dtype}{list(a.shape)}" for a in jax.tree.leaves(parameters)]
    generator = np.random.default_rng(0)
    point, slope = (
        jax.tree.map(lambda a: generator.normal(size=a.shape).astype(a.dtype), parameters)
        for _ in range(2)
    )

    def objective(p: PyTree, batch: PyTree) -> jax.Array:
        return batch * optax.tree.vdot(p, slope)

    def change(first: PyTree) -> PyTree:
        advance = lambda state, _: step(
            state, jnp.ones(1), objective=objective, optimiser=optimiser
        )
        state = jax.lax.scan(advance, start(first, optimiser), length=3)[0]
        moved = optax.tree.sub(state.model, first)
        return [optax.tree.vdot(moved, other) for other in (slope, point)]

    starts = jax.tree.map(lambda a: np.stack([a, -a]), point)
    (along, _), (outward, mirrored) = np.array(jax.lax.map(change, starts)).tolist()
    outward = outward if version == 1 else (outward - mirrored) / 2
    return {
        "model": ([shapes, [_outline(grid) for grid in _parts(model, Grid)]], 0),
        "optimiser": ([along, abs(along) + abs(outward)], [0.01, 0.5] if version == 1 else 0.01),
    }


def _parts(model: PyTree, kind: type | types.UnionType) -> list[Any]:
    wanted = lambda part: isinstance(part, kind)
    return list(filter(wanted, jax.tree.leaves(model, is_leaf=wanted)))


def _outline(grid: Domain) -> str:
    grid = Grid(grid.count, layout="left") if isinstance(grid, Nodes) else grid
    return f"{grid} on {[axis.bounds for axis in grid.axes]}"


def _probe(rows: Any) -> float:
    """A sum of positive terms, which rounding on another machine changes little."""
    rows = np.nan_to_num(np.asarray(rows, float))
    return float(np.sum((rows - np.random.default_rng(0).normal(size=rows.shape)) ** 2))
