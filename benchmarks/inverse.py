"""Posteriors of Darcy's coefficient from noisy pressures, through a trained operator."""

import time
from collections.abc import Iterator

import jax
import numpy as np

import uapjax as ux
from uapjax.diffusion import SMC
from uapjax.problems import solve_darcy

from .measure import Options, Row

KEY, SIZE, READINGS, HELD_OUT, DRAWS = jax.random.key(0), 16, 30, 400, 2048


def _trained(data: ux.Pairs, steps: int) -> tuple[ux.diffusion.Diffusion, ux.models.Operator]:
    prior = ux.diffusion.fit(data.x, "bochner", grid="closed", steps=steps).model
    return prior, ux.fit(data, "pca-net", steps=steps).model


def _gauges(count: int) -> np.ndarray:
    """Which points are read: some of those off the boundary."""
    inside = np.random.default_rng(0).permutation((SIZE - 2) ** 2) < count
    return np.pad(inside.reshape(SIZE - 2, SIZE - 2), 1)


def coverage(cases: int, steps: int) -> Iterator[Row]:
    """The usual two-phase media, with noise of 2% of the mean pressure."""
    data, rng = ux.problems.darcy(cases + HELD_OUT + 3000, SIZE, key=KEY), np.random.default_rng(1)
    test, held_out = data[:cases], data[cases : cases + HELD_OUT]
    prior, operator = _trained(data[cases + HELD_OUT :], steps)
    noise, covered, errors, began = 0.02 * data.y.mean(), [], [], time.perf_counter()
    for a, u, key in zip(test.x, test.y, jax.random.split(KEY, cases), strict=True):
        values = np.where(_gauges(READINGS), u + noise * rng.normal(size=u.shape), np.nan)
        evidence = prior.observe(values, noise=noise, through=operator, held_out=held_out)
        drawn = prior.sample(key, 128, evidence=evidence, sampler=SMC(128, evaluations=4))
        lower, upper = np.quantile(drawn, [0.05, 0.95], axis=0, method="weibull")
        covered.append(np.mean((lower <= a) & (a <= upper)))
        errors.append(np.mean((drawn.mean(axis=0) - a) ** 2))
    note = (
        f"target 0.85 to 0.95; error of the mean {np.mean(errors) ** 0.5:.3g}, of the prior's "
        f"{data.x.std():.3g}; {(time.perf_counter() - began) / cases:.2g} s for a case"
    )
    name = f"Darcy's coefficient from {READINGS} readings, {cases} cases"
    yield Row(name, "coverage of 90% intervals", float(np.mean(covered)), {}, note)


def _smooth_media(z: np.ndarray) -> np.ndarray:
    """A log-normal coefficient, from eight standard normal numbers."""
    k = np.array([(i, j) for i in range(3) for j in range(3)])[1:]
    waves = np.cos(np.pi * k[..., None] * np.linspace(0, 1, SIZE))
    modes = waves[:, 0, :, None] * waves[:, 1, None] / np.linalg.norm(k, axis=1)[:, None, None]
    return np.exp(0.4 * np.tensordot(z, modes, 1))


def _metropolis(values: np.ndarray, noise: float, steps: int) -> np.ndarray:
    """A random walk on the true prior and solver, whose proposal adapts in the first tenth."""
    rng, read, burn_in = np.random.default_rng(2), ~np.isnan(values), steps // 10

    def log_density(z: np.ndarray) -> float:
        misses = (solve_darcy(_smooth_media(z)) - values)[read] / noise
        return -(misses @ misses + z @ z) / 2

    chain, root = np.zeros((steps, 8)), 0.1 * np.eye(8)
    height = log_density(chain[0])
    for i in range(1, steps):
        if i < burn_in and i % 250 == 0:
            root = np.linalg.cholesky(0.7 * np.cov(chain[i // 2 : i].T) + 1e-4 * np.eye(8))
        proposal = chain[i - 1] + root @ rng.normal(size=8)
        if np.log(rng.random()) < (new := log_density(proposal)) - height:
            chain[i], height = proposal, new
        else:
            chain[i] = chain[i - 1]
    return _smooth_media(chain[burn_in::10])


def against_mcmc(chain: int, steps: int) -> Iterator[Row]:
    """Smooth media, and 12 readings with noise of 5% of the mean pressure."""
    rng = np.random.default_rng(0)
    a = _smooth_media(rng.normal(size=(1 + HELD_OUT + 3000, 8)))
    u = np.stack([*map(solve_darcy, a)])
    data, noise = ux.Pairs(a.astype("f4"), u.astype("f4"), "closed"), 0.05 * u.mean()
    prior, operator = _trained(data[1 + HELD_OUT :], steps)
    values = np.where(_gauges(12), u[0] + noise * rng.normal(size=u[0].shape), np.nan)
    evidence = prior.observe(values, noise=noise, through=operator, held_out=data[1 : 1 + HELD_OUT])
    seconds = []
    for draw in (
        lambda: prior.sample(KEY, DRAWS, evidence=evidence, evaluations=4),
        lambda: prior.sample(jax.random.key(1), DRAWS, evidence=evidence, evaluations=4),
        lambda: _metropolis(values, noise, chain),
    ):
        began = time.process_time()
        seconds.append((draw(), time.process_time() - began))
    (_, first), (ours, again), (theirs, slow) = seconds
    name, deviation = "a smooth coefficient from 12 readings", np.linalg.norm(theirs.std(axis=0))
    miss = np.linalg.norm(ours.mean(axis=0) - theirs.mean(axis=0))
    size = np.linalg.norm(theirs.mean(axis=0))
    relative, before = float(miss / size), np.linalg.norm(a.mean(axis=0) - theirs.mean(axis=0))
    note = (
        f"{miss / deviation:.2g} of the deviation; the prior's mean is off by {before / size:.2g}"
    )
    yield Row(name, "error of the mean", relative, {}, note, target=0.1)
    miss = np.linalg.norm(ours.std(axis=0) - theirs.std(axis=0))
    yield Row(name, "error of the deviation", float(miss / deviation), {}, target=0.1)
    note = f"{again:.2g} s once compiled; training is not counted"
    yield Row(name, "CPU seconds", first, {f"{chain:,} Metropolis steps": slow}, note)


def rows(options: Options) -> Iterator[Row]:
    yield from coverage(*((20, 2000) if options.quick else (100, 6000)))
    yield from against_mcmc(*((30_000, 2000) if options.quick else (200_000, 6000)))
