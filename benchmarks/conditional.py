"""A conditional distribution with two branches, whose weights and spreads are known."""

from collections.abc import Iterator

import jax
import numpy as np

import uapjax as ux

from .measure import Options, Row

SIZE, SAMPLES, SECONDS, INPUTS, DRAWS = 32, 20_000, 120, 20, 4000
_T = np.arange(SIZE) / SIZE
_WAVES = np.stack([f(2 * np.pi * k * _T) for k in (1, 2, 3) for f in (np.cos, np.sin)])
_SIZES = np.repeat([1, 1 / 2, 1 / 3], 2)


def _branches(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each input's chance of the upper branch, the two centres, and the two spreads."""
    chance = 1 / (1 + np.exp(-2 * x @ _WAVES[0] / SIZE))
    centres = np.stack([1 + np.tanh(x) / 2, -1 + np.roll(x, SIZE // 4, axis=1) / 3], axis=1)
    spreads = np.stack([0.1 + 0.03 * np.tanh(x[:, 0]), np.full(len(x), 0.06)], axis=1)
    return chance, centres, spreads


def two_branches(count: int, seed: int) -> ux.Pairs:
    rng = np.random.default_rng(seed)
    x, ripples = rng.normal(size=(2, count, 6)) * _SIZES @ _WAVES
    chance, centres, spreads = _branches(x)
    own = np.arange(count), (rng.random(count) > chance).astype(int)
    y = centres[own] + spreads[own][:, None] * ripples / np.linalg.norm(_SIZES[::2])
    return ux.Pairs(x.astype(np.float32), y.astype(np.float32), "periodic")


def are_strays(x: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Which draws are over four spreads from both branches, as no true one is."""
    _, centres, spreads = _branches(x)
    distances = np.sqrt(np.mean((draws[:, :, None] - centres[:, None]) ** 2, axis=-1))
    return np.all(distances > 4 * spreads[:, None], axis=-1)


def branch_errors(
    x: np.ndarray, draws: np.ndarray, strays: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each input, the error of the weight, and each branch's spread over the true one.

    A draw counts in the nearer branch, so `strays` between the two widen its spread.
    """
    chance, centres, spreads = _branches(x)
    nearer = np.linalg.norm(draws[:, :, None] - centres[:, None], axis=-1).argmin(axis=-1)
    counted = np.where(strays | ~are_strays(x, draws), nearer, -1)
    found = [
        [np.sqrt(own[side == branch].var(axis=0).mean()) for branch in (0, 1)]
        for own, side in zip(draws, counted, strict=True)
    ]
    return np.mean(nearer == 0, axis=1) - chance, np.array(found) / spreads


def rows(options: Options) -> Iterator[Row]:
    result = ux.diffusion.fit(two_branches(SAMPLES, 0), seconds=30 if options.quick else SECONDS)
    x, name = two_branches(INPUTS, 1).x, f"two branches, the worst of {INPUTS} inputs"
    for evaluations in (4, 32):
        draws = result.model.sample_each(jax.random.key(0), x, DRAWS, evaluations=evaluations)
        weights, spreads = branch_errors(x, np.asarray(draws))
        note = f"{result.steps} steps; {result.model.evaluations} evaluations by default"
        own = f"{name}, {evaluations} evaluations"
        yield Row(own, "weight error", float(np.abs(weights).max()), {}, note, target=0.06)
        errors, strays = np.abs(spreads - 1), are_strays(x, np.asarray(draws)).mean()
        others = np.abs(branch_errors(x, np.asarray(draws), strays=False)[1] - 1).max()
        note = f"median {np.median(errors):.2g}; {others:.2g} without the {strays:.2%} that stray"
        yield Row(own, "spread error", float(errors.max()), {}, note, target=0.2)
