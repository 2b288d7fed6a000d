"""The quality of generated functions, and the speed of the default sampler."""

import functools
import os
from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import uapjax as ux
from uapjax.diffusion import Flow, Langevin, Process, crps, energy_distance, judge, memorised

from . import public, sampling
from .measure import Options, Row, best_of_rounds

KEY, WEIGHT = jax.random.key(0), 0.3


def two_modes(count: int, size: int, seed: int) -> np.ndarray:
    """With chance 0.3 a bump of random place and height, and otherwise a skewed wave below it."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, size)
    first, place, height = rng.random((3, count, 1))
    bump = (1 + height) * np.exp(-(((t - 0.3 - 0.4 * place) / 0.12) ** 2))
    wave = -0.5 + (0.2 + height**2 / 2) * np.sin(2 * np.pi * (t + place / 4))
    ripples = rng.normal(size=(count, 8)) / np.arange(1, 9) @ np.cos(np.pi * np.outer(range(8), t))
    return (np.where(first < WEIGHT, bump, wave) + 0.04 * ripples).astype(np.float32)


def two_mode_errors(samples: np.ndarray) -> tuple[float, float]:
    """The error of the bumps' share, and the largest relative error of the pointwise deviation."""
    deviation = two_modes(50_000, samples.shape[1], 1).std(axis=0)
    share = np.mean(samples.mean(axis=1) > -0.1)
    return float(abs(share - WEIGHT)), float(np.abs(samples.std(axis=0) / deviation - 1).max())


def white_noise_samples(x: np.ndarray, seconds: float, sizes: tuple[int, ...]) -> list[np.ndarray]:
    """The usual diffusion, with independent noise at each point, around the spectral network.

    Like ours, its samples are drawn on the training grid and interpolated to each size.
    """
    mean, scale, grid = x.mean(), x.std(), ux.Grid(x.shape[1])
    like = ux.Pairs(np.stack([x] * 5, axis=-1), x, input_channels="last")
    network = ux.models.spectral_operator(like, key=KEY).network

    def slope(network: eqx.Module, w: jax.Array, sigma: jax.Array, grid: ux.Grid) -> jax.Array:
        t = jnp.broadcast_to(jnp.log(sigma) / 2, w.shape)
        channels = jnp.stack([w, t / 2, jnp.sin(t), jnp.cos(t), jnp.tanh(2 * t)], axis=-1)
        return network.batch(channels, grid, grid)[..., 0]

    def noisy(_: object, u: jax.Array, key: jax.Array) -> tuple:
        keys = jax.random.split(key)
        sigma = jnp.exp(1.8 * jax.random.normal(keys[0], (len(u), 1)) - 0.9)
        return u, jax.random.normal(keys[1], u.shape), sigma

    def losses(network: eqx.Module, batch: tuple) -> jax.Array:
        (u, normal, sigma), cos = batch, (1 + batch[2] ** 2) ** -0.5
        wanted = cos * (normal - sigma * u)
        return jnp.mean(
            (slope(network, cos * (u + sigma * normal), sigma, grid) - wanted) ** 2, axis=1
        )

    u = jnp.asarray((x - mean) / scale)
    fixed, validate = noisy(None, u[:400], KEY), jax.jit(lambda n, batch: losses(n, batch).mean())
    task = ux.training.Task(
        network,
        u[400:],
        objective=losses,
        validate=lambda network: float(validate(network, fixed)),
        baseline=1.0,
        optimiser=ux.training.soap(0.01, 0.03),
        batch_size=32,
        augment=noisy,
        average=0.998,
    )
    network = ux.training.train(task, ux.training.Options(seconds=seconds, key=KEY)).model

    def denoise(v: jax.Array, sigma: jax.Array) -> jax.Array:
        cos = (1 + sigma**2) ** -0.5
        return cos * (cos * v - sigma * slope(network, cos * v, sigma, grid))

    draw = jax.jit(functools.partial(Flow(), Process(denoise, *jnp.ones((2, 1, grid.size)))))
    u = mean + scale * np.concatenate([draw(k) for k in jax.random.split(KEY, (40, 50))])
    return [np.asarray(ux.spaces.interpolate(u.T, grid, ux.Grid(size))).T for size in sizes]


def few_evaluations(
    name: str, model: ux.diffusion.Diffusion, real: np.ndarray, count: int
) -> Iterator[Row]:
    """Four evaluations beside 32 from the same noise, and beside 32 from other noise."""
    few, many, other = (
        judge(model.sample(key, count, evaluations=evaluations), real, model.space)
        for key, evaluations in ((KEY, 4), (KEY, 32), (jax.random.key(1), 32))
    )
    for measure in ("energy_distance", "spectrum_error"):
        note = (
            f"32 from another key {getattr(other, measure):.3g}; the default is {model.evaluations}"
        )
        ours, theirs = getattr(few, measure), {"32 evaluations": getattr(many, measure)}
        yield Row(f"{name}, 4 evaluations", measure.replace("_", " "), ours, theirs, note)


def _distance(x: np.ndarray, model: str | None = None, steps: int | None = None) -> float:
    """The energy distance to whole two-mode curves, of a law that is learned from these."""
    law = ux.diffusion.fit(x, model, grid="closed", steps=steps).model
    return energy_distance(law.sample(KEY, 4000), two_modes(4000, 64, 2), law.space)


def _sampling_noise() -> str:
    """The root mean square of the energy distance between sets of true curves."""
    real, space = two_modes(4000, 64, 2), ux.spaces.Space(ux.Grid(64))
    distances = [energy_distance(two_modes(4000, 64, seed), real, space) for seed in range(3, 7)]
    return f"sampling noise {np.sqrt(np.mean(np.square(distances))):.2g}"


def papers_network() -> Iterator[Row]:
    ours, default = (_distance(two_modes(4000, 64, 0), model) for model in ("frechet", None))
    peers = {"the default": default}
    yield Row("two modes, rank-one neurons", "energy distance", ours, peers, _sampling_noise())


def half_missing(x: np.ndarray) -> dict[str, np.ndarray]:
    rng, size = np.random.default_rng(0), x.shape[1]
    runs = (np.arange(size) + rng.integers(size, size=(len(x), 1))) % size < size // 2
    masks = {"at random": rng.random(x.shape) < 0.5, "in one run": runs}
    return {name: np.where(mask, np.nan, x) for name, mask in masks.items()}


def with_gaps() -> Iterator[Row]:
    x = two_modes(4000, 64, 0)
    peers, note = {"complete curves": _distance(x)}, _sampling_noise()
    for name, gapped in half_missing(x).items():
        yield Row(
            f"two modes, half missing {name}", "energy distance", _distance(gapped), peers, note
        )


def curves() -> Iterator[Row]:
    x, sizes = two_modes(4000, 64, 0), (64, 256)
    white = [two_mode_errors(u) for u in white_noise_samples(x, 30, sizes)]
    for name, options in (
        ("defaults", {}),
        ("spectral", {"model": "spectral", "seconds": 30, "batch_size": 32}),
    ):
        result = ux.diffusion.fit(x, **options)
        for size, theirs in zip(sizes, white, strict=True):
            ours = two_mode_errors(result.model.sample(KEY, 4000, onto=ux.Grid(size)))
            note = f"trained in {result.seconds:.0f} s"
            for i, measure in enumerate(("weight error", "deviation error")):
                yield Row(
                    f"two modes, {name}, {size} points",
                    measure,
                    ours[i],
                    {"white noise": theirs[i]},
                    note,
                )
        if name == "defaults":
            real, space = two_modes(4000, 64, 2), result.model.space
            yield from few_evaluations("two modes", result.model, real, 4000)
            flow, langevin = (
                abs(energy_distance(result.model.sample(KEY, 4000, sampler=s), real, space))
                for s in (Flow(), Langevin())
            )
            yield Row(
                "two modes, 32 flow steps",
                "energy distance",
                flow,
                {"250 Langevin steps": langevin},
            )


def fields() -> Iterator[Row]:
    result = ux.diffusion.fit(ux.problems.darcy(2000, 32, key=KEY).y)
    real = ux.problems.darcy(1000, 32, key=jax.random.key(1)).y
    yield from few_evaluations("Darcy solutions", result.model, real, 1000)
    for size in (32, 64):
        real = ux.problems.darcy(2000, size, key=jax.random.key(1)).y
        verdict = judge(
            result.model.sample(KEY, 1000, onto=ux.Grid(size, size)), real, result.model.space
        )
        note = f"deviation error {verdict.deviation_error:.3f}; trained in {result.seconds:.0f} s"
        yield Row(
            f"Darcy solutions, {size}²",
            "spectrum error",
            verdict.spectrum_error,
            {},
            note,
            target=0.15,
        )


def measured(name: str, x: np.ndarray, layout: str) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    real, training = np.split(rng.permutation(x), [len(x) // 5])
    model = ux.diffusion.fit(training, grid=layout).model
    yield from few_evaluations(name, model, real, 4000)
    mean, covariance, samples = training.mean(axis=0), np.cov(training.T), model.sample(KEY, 4000)
    gaussian = rng.multivariate_normal(mean, covariance, 4000, method="eigh")
    ours, theirs, floor = (
        energy_distance(u, real, model.space) for u in (samples, gaussian, training)
    )
    copies = [memorised(u, training, model.space) for u in (samples, real)]
    note = (
        f"training curves {floor:.3g}; memorised {copies[0]:.1%}, held-out curves {copies[1]:.1%}"
    )
    yield Row(name, "energy distance", ours, {"Gaussian process": theirs}, note)
    scores = []
    for truth, key in zip(real[:100], jax.random.split(KEY, 100), strict=False):
        seen = rng.permutation(len(truth)) < len(truth) // 4
        drawn = model.sample(key, 64, evidence=model.observe(np.where(seen, truth, np.nan)))
        gain = covariance[:, seen] @ np.linalg.pinv(
            covariance[seen][:, seen], hermitian=True, rtol=1e-10
        )
        posterior = gaussian[:500] + (truth[seen] - gaussian[:500, seen]) @ gain.T
        scores.append([crps(u, truth)[~seen].mean() for u in (drawn, posterior)])
    ours, theirs = np.mean(scores, axis=0).tolist()
    yield Row(f"{name}, 75% hidden", "CRPS", ours, {"Gaussian process": theirs})


def rows(options: Options) -> Iterator[Row]:
    peers = {"Heun": True, "Adams-Bashforth": False}
    calls = {f"PyTorch, {name}": (sampling.neuraloperator, heun) for name, heun in peers.items()}
    times = best_of_rounds({"uapjax": (sampling.uapjax,), **calls}, 1)
    yield Row("sampling 32 fields at 32² with an FNO", "ms", times.pop("uapjax"), times)
    yield from curves()
    yield from papers_network()
    yield from with_gaps()
    yield from fields()
    if "UAPJAX_DATA" in os.environ:
        yield from measured(
            "adelaide demand", np.concatenate([part.y for part in public.adelaide()]), "closed"
        )
        yield from measured("aemet", public.aemet(), "periodic")
