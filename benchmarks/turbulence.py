"""Kolmogorov turbulence at 64²: how long a forecast holds, and the climate of a long rollout.

We take our defaults, and a U-Net trains for as long as our whole command took. Its settings are
the best of several on validation data. If PyTorch has an environment of its own, name its Python in
the variable UAPJAX_PEERS.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from . import peer
from .measure import Options, Row, as_peer, process

TRAJECTORIES, FRAMES, LEADS, LONG = (12, 2, 2), 80, 32, 2000
# The runs of the solver that give the true spectrum, and their frames.
CLIMATE = 4, 500
U_NETS = [
    {"kind": "U-Net", "width": 8, "levels": 4, "batch": 2, "rate": 4e-3},
    {"kind": "U-Net", "width": 12, "levels": 3, "batch": 2, "rate": 4e-3},
]
_CORRELATION, _STARTS_EVERY = 0.8, 4
# The spectrum is compared in the shells that hold this share of the enstrophy, and in all.
_SHARE = 0.99


def files_in(out: Path) -> list[Path]:
    """Whole trajectories for training, and stretches of others for validation and for testing.

    The last file has long runs of the solver, for their spectrum.
    """
    parts = ("train", "validation", "test", "all", "long")
    paths = [out / f"kolmogorov-{part}.npz" for part in parts]
    for seed, (count, frames) in enumerate([(sum(TRAJECTORIES), FRAMES), CLIMATE]):
        if not (path := paths[3 + seed]).exists():
            options = ["--samples", count, "--frames", frames, "--seed", seed, "--out", path]
            process("uapjax", "generate", "kolmogorov", *options)
    training, *others = np.split(np.load(paths[3])["x"], np.cumsum(TRAJECTORIES)[:-1])
    np.savez(paths[0], x=training)
    for path, x in zip(paths[1:], others, strict=False):
        starts = range(0, FRAMES - peer.GIVEN - LEADS, _STARTS_EVERY)
        np.savez(path, x=np.concatenate([x[:, i : i + peer.GIVEN + LEADS] for i in starts]))
    return paths


def steps_correlated(predicted: np.ndarray, path: Path) -> float:
    """When the mean correlation with the truth falls to 0.8, between one frame and the next."""
    truth = np.load(path)["x"][:, peer.GIVEN :]
    a, b = (u.reshape(*u.shape[:2], -1) for u in (np.nan_to_num(predicted), truth))
    sizes = np.linalg.norm(a, axis=2) * np.linalg.norm(b, axis=2)
    curve = np.minimum.accumulate(np.r_[1, np.mean(np.vecdot(a, b) / sizes, axis=0)])
    return float(np.interp(-_CORRELATION, -curve, np.arange(len(curve))))


def spectrum(u: np.ndarray) -> np.ndarray:
    """The mean enstrophy in each shell of wave numbers, from 1 to 31."""
    k = np.fft.fftfreq(u.shape[-1], 1 / u.shape[-1])
    power = np.mean([np.mean(np.abs(np.fft.fft2(own)) ** 2, axis=0) for own in u], axis=0)
    return np.bincount(np.hypot(*np.meshgrid(k, k)).round().astype(int).ravel(), power.ravel())[
        1:32
    ]


def spectrum_errors(u: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The relative error in each shell."""
    return np.abs(spectrum(u) / spectrum(truth) - 1)


def u_net(files: list[Path], settings: dict, seconds: float) -> list[float]:
    """`steps_correlated` on the validation data, and on the test data."""
    tests = files[1:3]
    arguments = str(files[0]), list(map(str, tests)), settings | {"rollouts": ".npy"}, seconds
    as_peer(peer.train, *arguments)
    return [steps_correlated(np.load(f"{path}.npy"), path) for path in tests]


def rows(options: Options) -> Iterator[Row]:
    import uapjax as ux

    files, saved = files_in(options.out), options.out / "kolmogorov.uap"
    fitting = ["--model", "trajectory", "--grid", "periodic", "--out", saved]
    seconds = process("uapjax", "fit", files[0], *fitting)[0]
    theirs = max(u_net(files, settings, seconds) for settings in U_NETS)[1]
    model, starts = ux.load(saved), np.load(files[2])["x"][:, peer.GIVEN - 1]
    ours = steps_correlated(model.rollout(starts, LEADS), files[2])
    note = f"{ours:.1f} steps against {theirs:.1f}, after {seconds:.0f} s each"
    yield Row("Kolmogorov: loss of correlation", "1/steps", 1 / ours, {"U-Net": 1 / theirs}, note)
    truth, future = np.load(files[-1])["x"], model.rollout(starts[:4], LONG, extrapolate=True)
    peaks = float(np.abs(future).max()), {"solver": float(np.abs(truth).max())}
    yield Row("Kolmogorov: largest value", "max abs w", *peaks, f"4 rollouts of {LONG} steps")
    errors, noise = (
        spectrum_errors(future[:, LONG // 2 :], truth),
        spectrum_errors(*np.split(truth, 2)),
    )
    totals = np.cumsum(spectrum(truth))
    for shells in (1 + int(np.searchsorted(totals, _SHARE * totals[-1])), len(totals)):
        halves = {"half of the solver's runs against the others": float(noise[:shells].max())}
        name, note = f"Kolmogorov: spectrum in {shells} shells", f"the last {LONG // 2} steps"
        yield Row(name, "worst relative error", float(errors[:shells].max()), halves, note)
