"""How a model on meshes holds up when they are refined, and what large meshes cost."""

import time
from collections.abc import Iterator

import numpy as np

from .measure import Options, Row, isolated, peak_megabytes, relative_l2
from .scaling import steps_per_second

_SIDE = 24


def square(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and the triangles of a lattice."""
    points = np.stack(np.meshgrid(along, across, indexing="ij", copy=False), -1, dtype=np.float32)
    numbers = np.arange(len(along) * len(across), dtype=np.int32).reshape(points.shape[:2])
    a, b, c, d = numbers[:-1, :-1], numbers[1:, :-1], numbers[1:, 1:], numbers[:-1, 1:]
    return points.reshape(-1, 2), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def poisson(points: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, dict]:
    """A source f, the solution of u − Δu / 10 = f with no flux, and the integral of f²."""
    orders = np.argwhere(np.ones((3, 3)))
    amplitudes = np.random.default_rng(seed).normal(size=(count, 9)) / (1 + orders.sum(axis=1))
    amplitudes[:, 0] += 2
    waves = np.cos(np.pi * points[:, None] * orders).prod(axis=-1).T
    u = amplitudes / (1 + np.pi**2 * np.sum(orders**2, axis=1) / 10) @ waves
    energy = amplitudes**2 @ 0.5 ** np.count_nonzero(orders, axis=1)
    return np.float32(amplitudes @ waves), {"u": np.float32(u), "energy": np.float32(energy)}


def refined(with_cells: bool, name: str | None) -> dict[str, list[float]]:
    """The errors of the field and of the integral, for a model trained on even meshes alone."""
    import uapjax as ux

    def problem(along: np.ndarray, count: int, seed: int) -> tuple[dict, dict]:
        points, cells = square(along, even)
        f, targets = poisson(points, count, seed)
        return {"mesh": ux.Geometry(points, cells if with_cells else None), "f": f}, targets

    even = np.linspace(0, 1, _SIDE + 1)
    half = np.r_[np.linspace(0, 0.5, 3 * _SIDE + 1), even[_SIDE // 2 + 1 :]]
    model = ux.fit(ux.Pairs.of_meshes(*problem(even, 1000, 0)), name).model
    errors = {}
    for label, along in {"even": even, "half refined": half, "graded": even**3}.items():
        x, y = problem(along, 50, 1)
        found = model.predict(x)
        errors[label] = [relative_l2(found[key], y[key]) for key in y]
    return errors


def large_step(side: int) -> float:
    import uapjax as ux

    points, cells = square(*[np.linspace(0, 1, side)] * 2)
    f, targets = poisson(points, 24, 0)
    data = ux.Pairs.of_meshes({"mesh": ux.Geometry(points, cells), "f": f}, targets["u"])
    return 1 / steps_per_second(ux.fit(data, "attention", steps=300).history)


def large_prediction(side: int) -> tuple[float, float]:
    """The seconds of `predict` on a new mesh, with its features and compilation; and the memory."""
    import jax

    import uapjax as ux

    def inputs(side: int, count: int) -> dict:
        points, cells = square(*[np.linspace(0, 1, side)] * 2)
        return {"mesh": ux.Geometry(points, cells), "f": np.tile(points[:, 0], (count, 1))}

    small, large = inputs(_SIDE, 2), inputs(side, 1)
    data = ux.Pairs.of_meshes(small, small["f"])
    model = ux.models.build(ux.models.attention_operator, data, jax.random.key(0))
    began = time.perf_counter()
    assert np.isfinite(model.predict(large)).all()
    return time.perf_counter() - began, peak_megabytes()


def rows(options: Options) -> Iterator[Row]:
    for name in ("attention", None):
        for with_cells in (True, False):
            errors = isolated(refined, with_cells, name)[1]
            for i, target in enumerate(("field", "integral")):
                note = ", ".join(f"{label} {own[i]:.2g}" for label, own in errors.items())
                label = f"{name or 'default'}, {'with' if with_cells else 'no'} cells: {target}"
                yield Row(label, "worst error", max(own[i] for own in errors.values()), {}, note)
    yield Row("a step on 200,000 nodes", "s", isolated(large_step, 448)[1], {})
    for side in (500, 1000, 1415):
        seconds, megabytes = isolated(large_prediction, side)[1]
        yield Row(f"predict on {side**2:,} nodes", "s", seconds, {}, "", {"uapjax": megabytes})
