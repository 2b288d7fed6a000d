"""`fit` with its defaults on public data, beside scikit-fda's regressors on the measured sets."""

import os
import sys
import warnings
from collections.abc import Iterator

import numpy as np

from .measure import Options, Row, isolated

# The data, the measure, and a published or required figure.
CASES = [
    ("burgers", "relative_l2", 0.0016),
    ("tecator", "rmse", 0.55),
    ("adelaide", "relative_l2", 0.110),
    ("holed_poisson", "relative_l2", 0.002),
    ("holed_poisson_meshes", "relative_l2", 0.035),
]


def uapjax(name: str, measure: str) -> tuple[float, str]:
    import uapjax as ux

    from . import public

    training, test = getattr(public, name)()
    result = ux.fit(training)
    return getattr(ux.evaluate(result.model, test), measure), result.name


def transposed_darcy() -> list[float]:
    import uapjax as ux

    from . import public

    model = ux.fit(public.darcy()[0], symmetries=["transpose"]).model
    return [ux.evaluate(model, public.darcy(n)[1]).relative_l2 for n in (16, 32)]


def scikit_fda(name: str, measure: str) -> dict[str, float]:
    """Each regressor's test error, with its settings and derivative order cross-validated."""
    from skfda import FDataGrid
    from skfda.misc.hat_matrix import NadarayaWatsonHatMatrix
    from skfda.misc.metrics import PairwiseMetric, l2_distance
    from skfda.ml import regression

    from uapjax.training import Errors

    from . import public

    warnings.simplefilter("ignore")
    training, test = getattr(public, name)()
    points, curves = training.domain.grid.points[:, 0], training.y.ndim > 1
    folds = np.random.default_rng(0).permutation(len(training)) % (3 if curves else 5)

    def functions(x: np.ndarray, order: int) -> FDataGrid:
        return FDataGrid(x, points).derivative(order=order) if order else FDataGrid(x, points)

    def kernel(share: float, x: FDataGrid) -> regression.KernelRegression:
        width = np.quantile(PairwiseMetric(l2_distance)(x[:200]), share)
        return regression.KernelRegression(
            kernel_estimator=NadarayaWatsonHatMatrix(bandwidth=width)
        )

    families = {
        "neighbours": (
            lambda k, x: regression.KNeighborsRegressor(n_neighbors=k, weights="distance"),
            (2, 4, 10, 30, 80),
        ),
        "kernel": (kernel, (0.01, 0.02, 0.05)),
        "FPLS": (lambda k, x: regression.FPLSRegression(n_components=k), (3, 6, 10, 15)),
    }
    if not curves:
        families["FPCA"] = (lambda k, x: regression.FPCARegression(n_components=k), (5, 10, 15, 20))

    def error(family: str, setting: float, order: int, seen: object, unseen: object) -> float:
        x, y = functions(seen.x, order), seen.y
        guess = families[family][0](setting, x).fit(x, y).predict(functions(unseen.x, order))
        guess = np.reshape(guess, unseen.y.shape)
        return getattr(Errors.of(guess, unseen.y, unseen.codomain), measure)

    def validated(family: str, setting: float, order: int) -> float:
        splits = (
            (training[folds != k], training[folds == k])
            for k in np.unique(folds)[: 1 if curves else None]
        )
        return np.mean([error(family, setting, order, *split) for split in splits])

    errors = {}
    for family, (_, settings) in families.items():
        options = [(setting, order) for setting in settings for order in range(2 if curves else 3)]
        best = min(options, key=lambda option: validated(family, *option))
        errors[f"scikit-fda {family}"] = error(family, *best, training, test)
    return errors


def rows(options: Options) -> Iterator[Row]:
    if "UAPJAX_DATA" not in os.environ:
        print("UAPJAX_DATA is not set: skipping the public data.", file=sys.stderr)
        return
    for name, measure, target in CASES:
        seconds, (error, model) = isolated(uapjax, name, measure)
        peers = isolated(scikit_fda, name, measure)[1] if name in ("tecator", "adelaide") else {}
        yield Row(name, measure, error, peers, f"{model}, {seconds:.1f} s", target=target)
    seconds, errors = isolated(transposed_darcy)
    for n, error in zip((16, 32), errors, strict=True):
        yield Row(
            f"darcy {n}², transposition declared",
            "relative_l2",
            error,
            {},
            f"{seconds:.1f} s",
            target=0.082,
        )
