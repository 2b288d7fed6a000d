"""Learning from an equation, judged by solvers that share no code with the residual.

Poisson's equation is solved exactly in a sine series. The nonlinear problem,
−0.01 u″ + u u′ + u³ + u = f with u = 0 at both ends, is solved by SciPy's collocation method.
"""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array
from scipy.integrate import solve_bvp

import uapjax as ux
from uapjax.physics import Dirichlet, laplacian
from uapjax.spaces import derivative

from .measure import Options, Row

_INPUTS, _TESTS, _LABELS, _STEPS, _VISCOSITY = 1000, 100, 32, 2000, 0.01
SQUARE, LINE = ux.Grid(32, 32), ux.Grid(128)


def poisson(f: Array, u: Array, grid: ux.Grid) -> Array:
    return laplacian(u, grid) + f


def burgers(f: Array, u: Array, grid: ux.Grid) -> Array:
    return -_VISCOSITY * derivative(u, grid, 0, 2) + u * derivative(u, grid) + u**3 + u - f


def poisson_pairs(count: int, seed: int) -> ux.Pairs:
    """f has covariance (−Δ + 9)⁻² in 16² cosines, so it does not vanish on the boundary."""
    k, m, t = np.arange(16), np.arange(1, 257), SQUARE.axes[0].points
    c = np.random.default_rng(seed).normal(size=(count, 16, 16))
    c /= np.pi**2 * np.add.outer(k**2, k**2) + 9
    odd, gaps = np.add.outer(m, k) % 2, np.subtract.outer(m**2, k**2)
    to_sines = odd * 4 * m[:, None] / (np.pi * np.where(odd, gaps, 1))
    cosines, sines = np.cos(np.pi * np.outer(t, k)), np.sin(np.pi * np.outer(t, m))
    eigenvalues = np.pi**2 * np.add.outer(m**2, m**2)
    u = [sines @ (to_sines @ one @ to_sines.T / eigenvalues) @ sines.T for one in c]
    return ux.Pairs(np.float32(cosines @ c @ cosines.T), np.float32(u), SQUARE)


def forcings(count: int, seed: int) -> np.ndarray:
    """Coefficients of 16 cosines."""
    return np.random.default_rng(seed).normal(size=(count, 16)) / (1 + (np.arange(16) / 4) ** 2)


def forcing(c: np.ndarray, t: np.ndarray) -> np.ndarray:
    return c @ np.cos(np.pi * np.outer(np.arange(16), t)) / 2


def burgers_pairs(count: int, seed: int) -> ux.Pairs:
    t = LINE.axes[0].points

    def solve(c: np.ndarray) -> np.ndarray:
        mesh, y = t, np.zeros((2, len(t)))
        for nu in (10 * _VISCOSITY, 3 * _VISCOSITY, _VISCOSITY):
            slopes = lambda t, y, nu=nu: [
                y[1],
                (y[0] * (y[1] + y[0] ** 2 + 1) - forcing(c, t)) / nu,
            ]
            found = solve_bvp(slopes, lambda a, b: [a[0], b[0]], mesh, y, max_nodes=10**4)
            mesh, y = found.x, found.y
        assert found.success
        return found.sol(t)[0]

    c = forcings(count, seed)
    return ux.Pairs(np.float32(forcing(c, t)), np.float32([solve(one) for one in c]), LINE)


def _error(model: ux.models.Operator, test: ux.Pairs) -> float:
    return ux.evaluate(model, test).relative_l2


def poisson_rows() -> Iterator[Row]:
    result = ux.physics.fit(poisson, poisson_pairs(_INPUTS, 0).x, Dirichlet(), steps=_STEPS)
    error = _error(result.model, poisson_pairs(_TESTS, 1))
    note = f"{_INPUTS} inputs, no labels; held-out residual {result.residual:.2g}"
    yield Row("Poisson 32², from the residual alone", "relative L²", error, {}, note, target=0.02)


def nonlinear_rows() -> Iterator[Row]:
    data, test = burgers_pairs(_LABELS, 0), burgers_pairs(_TESTS, 1)
    plain = {
        "ux.fit": ux.fit(data, steps=_STEPS),
        "ux.fit, spectral, all 32 in training": ux.fit(
            data, "spectral", steps=_STEPS, validation=0
        ),
    }
    peers = {name: _error(result.model, test) for name, result in plain.items()}
    further = np.float32(forcing(forcings(_INPUTS, 2), LINE.axes[0].points))
    mixed = ux.physics.mixtures(data.x, _INPUTS, key=jax.random.key(0))
    for note, inputs in {
        f"at {_INPUTS} further inputs": further,
        f"at {_INPUTS} mixtures of the {_LABELS}": mixed,
        f"at the {_LABELS} alone": None,
    }.items():
        result = ux.physics.fit(burgers, inputs, Dirichlet(), data=data, steps=_STEPS)
        name = f"steady Burgers, {_LABELS} labels and the residual"
        yield Row(name, "relative L²", _error(result.model, test), peers, note)


def rows(options: Options) -> Iterator[Row]:
    yield from poisson_rows()
    yield from nonlinear_rows()
