"""On the sphere: a rotation over the poles at twice the resolution, and a race with an SFNO.

In the race, our budget rises until a run's rollouts match the ten-minute SFNO's on validation data.
Reported errors are on test data. The peer's result is kept as JSON in the output folder, and is
used again while its settings and its budget are the same. `python -m benchmarks.sphere --help` runs
a part of the suite.

The peer needs neuraloperator and torch-harmonics 0.8, but not uapjax. If they have an environment
of their own, name its Python in the variable UAPJAX_PEERS.
"""

import argparse
import importlib
import json
import os
from pathlib import Path

import numpy as np

from . import sphere_peer
from .measure import Options, Row, as_peer, isolated, process
from .runs import Result

_LATITUDES, _FRAMES = 32, 11
_SAMPLES = {"train": 400, "validation": 32, "test": 64}
# The best of a few short trials on validation data.
_SFNO = {"modes": 32, "width": 32, "depth": 4, "mlp": False, "batch": 2, "rate": 1e-2}
_PEER_SECONDS, _QUICK_SECONDS = 600, 30
_BUDGETS = (15, 20, 30, 45, 60, 90, 135, 200, 300, 600)
# The rotation's angle in radians, and the latitude from which rows count as polar.
_ANGLE, _POLAR = 0.3, 75


def rotated(latitudes: int, samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sums of Gaussian hills, and the same turned about an axis through the equator."""
    from scipy.spatial.transform import Rotation

    import uapjax as ux

    sphere, rng = ux.Sphere(latitudes, 2 * latitudes), np.random.default_rng(seed)
    places = sphere.positions(sphere.points) / 3**0.5
    centres, heights = rng.normal(size=(samples, 12, 3)), rng.normal(size=(samples, 12))
    centres /= np.linalg.norm(centres, axis=-1, keepdims=True)

    def hills(places: np.ndarray) -> np.ndarray:
        shapes = np.exp(10 * (np.tensordot(centres, places, (2, 2)) - 1))
        return np.einsum("sh,shab->sab", heights, shapes).astype(np.float32)

    return hills(places), hills(places @ Rotation.from_rotvec([_ANGLE, 0, 0]).as_matrix())


def rotation_errors(grid: str, model: str | None) -> list[float]:
    """Relative L² at 48×96 after training at 24×48: by area, and in the polar rows."""
    import uapjax as ux

    fitted = ux.fit(ux.Pairs(*rotated(24, 1000, 0), grid), model).model
    (x, y), sphere = rotated(48, 100, 1), ux.Sphere(48, 96)
    squares = np.square([fitted.predict(x) - y, y])
    is_polar = np.abs(sphere.points[..., 0]) > _POLAR
    sums = [np.sum(squares * weights, axis=(1, 2, 3)) for weights in (sphere.weights, is_polar)]
    return [float(np.sqrt(error / size)) for error, size in sums]


def rotation(model: str | None) -> list[Row]:
    on_sphere, flat = (
        isolated(rotation_errors, g, model)[1] for g in ("sphere", "centred,periodic")
    )
    names = [
        f"rotation at 48×96, {model or 'default'} model{rows}" for rows in ("", ", polar rows")
    ]
    given = zip(names, on_sphere, flat, strict=True)
    return [Row(name, "relative L2", ours, {"flat grid": other}) for name, ours, other in given]


def generate(path: str, samples: int, seed: int) -> None:
    """On Gaussian latitudes, for which the peer has a transform too."""
    import jax

    import uapjax as ux

    options = {"key": jax.random.key(seed), "frames": _FRAMES, "layout": "gaussian"}
    flow = ux.problems.barotropic(samples, _LATITUDES, **options)
    ux.io.write_described(path, {"x": (flow.x, flow.space)})


def files_in(out: Path) -> list[str]:
    """Training, validation and test files, which are kept beside the results."""
    folder = out / f"barotropic-{_LATITUDES}"
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (part, samples) in enumerate(_SAMPLES.items()):
        if not (folder / f"{part}.npz").exists():
            isolated(generate, str(folder / f"{part}.npz"), samples, seed)
    return [str(folder / f"{part}.npz") for part in _SAMPLES]


def theirs(seconds: float, out: Path, changes: dict) -> Result:
    files, settings = files_in(out), _SFNO | changes
    kept, asked = Path(files[0]).with_name("peers.json"), {"settings": settings, "seconds": seconds}
    runs = json.loads(kept.read_text()) if kept.exists() else []
    if not any(asked.items() <= run.items() for run in runs):
        runs.append(asked | as_peer(sphere_peer.train, files, settings, seconds))
        kept.write_text(json.dumps(runs, indent=2))
    # Any other settings that were tried for as long count for the peer too.
    return Result(seconds, *min(run["errors"] for run in runs if run["seconds"] == seconds))


def errors(model: str, tests: list[str]) -> list[float]:
    import uapjax as ux

    return [sphere_peer.rollout_error(ux.load(model).rollout, path) for path in tests]


def ours(seconds: float, out: Path) -> Result:
    training, *tests = files_in(out)
    model = Path(training).with_name("model.uap")
    options = ["--model", "trajectory", "--seconds", seconds]
    spent = process("uapjax", "fit", training, "--out", model, *options)[0]
    return Result(spent, *isolated(errors, str(model), tests)[1])


def race(seconds: float, out: Path) -> Row:
    peer = theirs(seconds, out, {})
    for budget in _BUDGETS:
        run = ours(budget, out)
        if (reached := run.validation <= peer.validation) or budget >= seconds:
            break
    note = f"test error {run.test:.3g} against {peer.test:.3g}{'' if reached else '; NOT REACHED'}"
    return Row("barotropic flow: time to rollout error", "s", run.seconds, {"SFNO": seconds}, note)


def rows(options: Options) -> list[Row]:
    seconds = _QUICK_SECONDS if options.quick else _PEER_SECONDS
    return [*rotation(None), *rotation("spectral"), race(seconds, options.out)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Run one part of the benchmarks on the sphere.")
    parser.add_argument("part", choices=("rotation", "peer", "race"))
    parser.add_argument("--seconds", type=float, default=_PEER_SECONDS, help="the peer's budget")
    parser.add_argument("--settings", type=json.loads, default={}, help="changes to try, as JSON")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    given = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # every time includes compiling
    if given.part == "rotation":
        print(*rotation(None), *rotation("spectral"), sep="\n")
        return
    print("SFNO", theirs(given.seconds, given.out, given.settings))
    if given.part == "race":
        print(race(given.seconds, given.out))


if __name__ == "__main__":
    # Under its own name, by which a new process finds its functions.
    importlib.import_module("benchmarks.sphere").main()
