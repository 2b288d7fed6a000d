"""A tuned kernel operator against scikit-learn's kernel ridge under a grid search, on Burgers."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .measure import Options, Row, isolated, peak_megabytes, relative_l2
from .runs import generated


def measured(side: str, train: str, test: str) -> tuple[float, float, float]:
    began, (x, y) = time.perf_counter(), (np.load(train)[key] for key in "xy")
    if side == "uapjax":
        import uapjax as ux

        model = ux.fit(ux.Pairs(x, y, "periodic"), "kernel").model
    else:
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.model_selection import GridSearchCV

        scale = 1 / x.var(axis=0).sum()
        grid = {"alpha": [1e-7, 1e-5, 1e-3], "gamma": [0.1 * scale, 0.4 * scale, 1.6 * scale]}
        search = GridSearchCV(
            KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=3
        )
        model = search.fit(x.astype(float), y)
    seconds, arrays = time.perf_counter() - began, np.load(test)
    return seconds, relative_l2(model.predict(arrays["x"]), arrays["y"]), peak_megabytes()


def rows(options: Options) -> Iterator[Row]:
    for samples in (300,) if options.quick else (300, 3000):
        with tempfile.TemporaryDirectory() as folder:
            train, _, test = map(str, generated("burgers", 256, Path(folder), samples))
            sides = ("uapjax", "scikit-learn")
            ours, theirs = (isolated(measured, side, train, test)[1] for side in sides)
        note, name = f"error {ours[1]:.3g} against {theirs[1]:.3g}", f"kernel, {samples} samples"
        megabytes = dict(zip(sides, (ours[2], theirs[2]), strict=True))
        yield Row(name, "s", ours[0], {sides[1]: theirs[0]}, note, megabytes)
