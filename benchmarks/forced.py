"""A forced reaction-diffusion system, trained on 20 steps and rolled out for 80.

∂ₜu = ν Δu − u³ + f on the unit torus at 32², by finite differences and RK4. ν is a parameter, and f
is a sum of waves that each swing at their own rate. No heat crosses a coast.
"""

from collections.abc import Iterator

import numpy as np

from .measure import Options, Row

SIZE, DT, TRAINED, TESTED = 32, 0.1, 20, 80
_WAVES, _SUBSTEPS, _LAND = 12, 4, 0.3
CASES = {"plain": {}, "30% land": {"land": True}, "steps that vary threefold": {"uneven": True}}


def _waves(generator: np.random.Generator, count: int) -> np.ndarray:
    """Of shape (count, waves, *grid), with up to three periods along each axis."""
    numbers = generator.integers(-3, 4, (count, _WAVES, 2))
    places = np.mgrid[:SIZE, :SIZE] / SIZE
    phases = np.tensordot(numbers, places, 1) + generator.random((count, _WAVES, 1, 1))
    return np.cos(2 * np.pi * phases) * generator.normal(size=(count, _WAVES, 1, 1)) / _WAVES**0.5


def trajectories(
    count: int, steps: int, seed: int, land: bool = False, uneven: bool = False
) -> dict:
    """The arguments of `ux.dynamics.fit`."""
    generator = np.random.default_rng(seed)
    height = _waves(np.random.default_rng(99), 1).sum(axis=1)
    sea = height <= np.quantile(height, 1 - _LAND * land)
    viscosity, waves = generator.uniform(0.001, 0.004, (count, 1, 1)), 2 * _waves(generator, count)
    rates, phases = (
        generator.uniform(0.3, 2, (count, _WAVES)),
        7 * generator.random((count, _WAVES)),
    )
    lengths = DT * (
        generator.uniform(0.5, 1.5, (count, steps)) if uneven else np.ones((count, steps))
    )
    times = np.pad(np.cumsum(lengths, axis=1), ((0, 0), (1, 0)))

    def source(t: np.ndarray) -> np.ndarray:
        return np.einsum("sw,swxy->sxy", np.cos(rates * t.reshape(-1, 1) + phases), waves)

    def slope(u: np.ndarray, t: np.ndarray) -> np.ndarray:
        neighbours = [(shift, axis) for shift in (1, -1) for axis in (1, 2)]
        flow = sum((np.roll(u, *own) - u) * np.roll(sea, *own) for own in neighbours)
        return sea * (viscosity * SIZE**2 * flow - u * u * u + source(t))

    frames = [_waves(generator, count).sum(axis=1)]
    for step in range(steps):
        u, h = frames[-1], lengths[:, step, None, None] / _SUBSTEPS
        for i in range(_SUBSTEPS):
            t = times[:, step, None, None] + i * h
            a = slope(u, t)
            b = slope(u + h / 2 * a, t + h / 2)
            c = slope(u + h / 2 * b, t + h / 2)
            u = u + h / 6 * (a + 2 * b + 2 * c + slope(u + h * c, t + h))
        frames.append(u)
    return {
        "x": np.where(sea[:, None], np.stack(frames, axis=1), np.nan).astype(np.float32),
        "parameters": viscosity.ravel(),
        "forcing": np.stack([source(t) for t in times.T], axis=1).astype(np.float32),
        "times": times,
    }


def rows(options: Options) -> Iterator[Row]:
    import uapjax as ux

    for name, case in CASES.items():
        fit = ux.dynamics.fit(**trajectories(200, TRAINED, 0, **case), grid="periodic")
        errors = ux.dynamics.evaluate(fit.model, **trajectories(20, TESTED, 1, **case))
        note = f"defaults, in {fit.seconds:.0f} s; at the last step, {errors.by_step[-1]:.2g}"
        peers = {"persistence": errors.persistence or 0}
        yield Row(f"forced, {name}", "relative L²", errors.relative_l2 or 0, peers, note)
