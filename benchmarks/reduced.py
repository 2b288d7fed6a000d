"""Parameters to fields on one mesh: the default fit against POD with Gaussian processes.

Each side trains on the same 30% of the samples. The error is the mean relative L² error on the
rest, averaged over the quantities. Four of the sets come with the package `smithers`.
"""

import functools
import importlib.metadata
import itertools
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.io

from .measure import Options, Row, geometric_mean, isolated, relative_l2

Fields = dict[str, np.ndarray]
Problem = tuple[np.ndarray, Fields]
"""The parameters (samples, numbers), and each quantity's values (samples, nodes)."""

_FOR_TRAINING = 0.3
# Where the peers' groups of POD modes begin. Each group has a Gaussian process of its own.
_PEERS = {"POD, one GP": (0,), "POD, a GP for each group of modes": (0, 1, 3, 7, 15, 31)}


def _smithers(name: str, *quantities: str) -> Problem:
    package = importlib.metadata.distribution("smithers")
    folder = Path(str(package.locate_file(f"smithers/dataset/datasets/{name}")))
    parameters, values = np.load(folder / "params.npy"), np.load(folder / "snapshots.npy")
    fields = np.split(values.reshape(len(values), -1), len(quantities), axis=1)
    return parameters, dict(zip(quantities, fields, strict=True))


def _transonic() -> Problem:
    folder = Path(os.environ["UAPJAX_DATA"], "transonic")
    return np.load(folder / "params.npy"), {"p": np.load(folder / "snapshots_p_airfoil.npy")}


def _riemann(name: str) -> Problem:
    folder = Path(os.environ["UAPJAX_DATA"], "riemann", name)
    first, second = (scipy.io.loadmat(folder / f"{n}ing_dataset.mat") for n in ("train", "test"))
    values = np.concatenate([first["utrain"], second["utest"]])
    fields = {name: values[..., i] for i, name in enumerate(("density", "velocity", "pressure"))}
    return np.concatenate([first["vtrain"], second["vtest"]]), fields


def _convected(velocities: np.ndarray) -> Fields:
    """−Δu + v·∇u = 1 on the unit square and u = 0 around it, by streamline upwinding."""
    import skfem
    from skfem.helpers import dot, grad

    basis, step = skfem.Basis(skfem.MeshTri().refined(5), skfem.ElementTriP1()), 1 / 32

    def solution(velocity: np.ndarray) -> np.ndarray:
        speed = np.linalg.norm(velocity)
        peclet = speed * step / 2
        upwinding = step / (2 * speed) * (1 / np.tanh(peclet) - 1 / peclet)
        along = lambda u: dot(velocity[:, None, None], grad(u))
        test = lambda w: w + upwinding * along(w)
        matrix = skfem.BilinearForm(lambda u, w, _: dot(grad(u), grad(w)) + along(u) * test(w))
        load = skfem.LinearForm(lambda w, _: test(w))
        system = matrix.assemble(basis), load.assemble(basis)
        return skfem.solve(*skfem.condense(*system, D=basis.get_dofs()))

    return {"u": np.stack([solution(velocity) for velocity in velocities])}


def _convection_by_angle() -> Problem:
    """The Péclet number, from 1 to 10,000, and the direction of the flow."""
    exponent, angle = np.random.default_rng(0).uniform(0, [4, np.pi / 2], (200, 2)).T
    velocities = 10 ** exponent[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return np.c_[10**exponent, angle], _convected(velocities)


def _convection_both_ways() -> Problem:
    """A table of exponents a and speeds b, for a flow of 10ᵃ b along the diagonal."""
    table = np.array(list(itertools.product(np.linspace(0, 6, 10), np.linspace(-1, 1, 10))))
    return table, _convected(np.outer(10 ** table[:, 0] * table[:, 1], [1, 1]))


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "elastic block": functools.partial(_smithers, "elastic_block", "u1", "u2"),
    "Graetz flow": functools.partial(_smithers, "graetz", "u"),
    "Navier-Stokes": functools.partial(_smithers, "navier_stokes", "vx", "vy", "p"),
    "unsteady heat": functools.partial(_smithers, "unsteady_heat", "u"),
    "transonic": _transonic,
    "Riemann, low ratio": functools.partial(_riemann, "low_pressure_ratio"),
    "Riemann, middle ratio": functools.partial(_riemann, "intermediate_pressure_ratio"),
    "Riemann, LeBlanc": functools.partial(_riemann, "high_pressure_ratio_LeBlanc"),
    "convection by angle": _convection_by_angle,
    "convection both ways": _convection_both_ways,
}


def _ours(x: np.ndarray, y: Fields, new: np.ndarray) -> Fields:
    import uapjax as ux

    model = ux.fit(ux.Pairs(x, y, input_channels="last")).model
    return model.predict(new, extrapolate=True)


def _peer(starts: tuple[int, ...], x: np.ndarray, y: Fields, new: np.ndarray) -> Fields:
    x, new = ((u - x.mean(axis=0)) / x.std(axis=0) for u in (x, new))
    predictions = {}
    for name, values in y.items():
        mean = values.mean(axis=0)
        _, sizes, modes = np.linalg.svd(values - mean, full_matrices=False)
        modes = modes[sizes > 1e-9 * sizes[0]]
        groups = np.split((values - mean) @ modes.T, starts[1:], axis=1)
        found = [_gaussian_process(x, group, new) for group in groups if group.size]
        predictions[name] = mean + np.concatenate(found, axis=1) @ modes
    return predictions


def _gaussian_process(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Lengths and noise by marginal likelihood, and the smoothness by leave-one-out error."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    def fitted(smoothness: float) -> GaussianProcessRegressor:
        shape = kernels.Matern(np.full(x.shape[1], 2.0), (1e-2, 1e3), smoothness)
        kernel = kernels.ConstantKernel() * shape + kernels.WhiteKernel(1e-4, (1e-14, 1))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return GaussianProcessRegressor(kernel, alpha=1e-13).fit(x, y / y.std())

    def left_out(process: GaussianProcessRegressor) -> float:
        diagonal = np.sum(np.linalg.inv(process.L_) ** 2, axis=0)
        return float(np.sum((process.alpha_.T / diagonal) ** 2))

    best = min(map(fitted, (0.5, 1.5, 2.5, np.inf)), key=left_out)
    return best.predict(new).reshape(len(new), -1) * y.std()


def measured(side: str, name: str, seed: int = 0) -> tuple[float, float]:
    """The error, and the processor's seconds."""
    x, y = PROBLEMS[name]()
    order = np.random.default_rng(seed).permutation(len(x))
    training, test = np.split(order, [round(_FOR_TRAINING * len(x))])
    learn = _ours if side == "uapjax" else functools.partial(_peer, _PEERS[side])
    began = time.process_time()
    found = learn(x[training], {name: u[training] for name, u in y.items()}, x[test])
    errors = [relative_l2(found[name], u[test]) for name, u in y.items()]
    return float(np.mean(errors)), time.process_time() - began


def rows(options: Options) -> Iterator[Row]:
    table = []
    for name in PROBLEMS:
        error, seconds = isolated(measured, "uapjax", name)[1]
        peers = {side: isolated(measured, side, name)[1][0] for side in _PEERS}
        table.append(Row(name, "relative L²", error, peers, f"{seconds:.1f} processor seconds"))
        yield table[-1]
    yield geometric_mean("public sets", [row for row in table if "convection" not in row.name])
    yield geometric_mean("with convection", table)
