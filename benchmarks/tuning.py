"""Fine-tuning on 30 samples of another coefficient distribution, against a fit from scratch.

The first model learns the usual Darcy flow: two materials, of permeability 3 and 12. Every fit
has the default settings, and errors are on 200 further samples of the new distribution.
"""

import statistics
from collections.abc import Iterator

import jax
import numpy as np

import uapjax as ux
from uapjax.spaces import Cosine, GaussianMeasure, Tensor

from .measure import Options, Row

RESOLUTION, FIRST, TUNED, TESTED = 64, 1000, 30, 200
# From a Gaussian field of deviation one: its correlation length, and the permeability.
MEDIA = {
    "finer grains": (0.15, lambda g: np.where(g > 0, 12.0, 3.0)),
    "higher contrast": (0.4, lambda g: np.where(g > 0, 20.0, 2.0)),
    "sparse inclusions": (0.2, lambda g: np.where(g > 0.7, 12.0, 3.0)),
    "log-normal": (0.3, lambda g: 6 * np.exp(0.5 * g)),
}


def darcy(medium: str, samples: int, seed: int) -> ux.Pairs:
    (length, permeability), grid = MEDIA[medium], ux.Grid(RESOLUTION, RESOLUTION)
    measure = GaussianMeasure.matern(Tensor(Cosine(64), Cosine(64)), length, smoothness=1.0)
    keys = jax.random.split(jax.random.key(seed), samples)
    fields = np.asarray(jax.vmap(lambda key: measure.sample(key, grid))(keys))
    a = permeability(fields - fields.mean(axis=(1, 2), keepdims=True))
    u = np.stack([ux.problems.solve_darcy(own) for own in a])
    return ux.Pairs(a.astype(np.float32), u.astype(np.float32), grid)


def rows(options: Options) -> Iterator[Row]:
    first = ux.fit(ux.problems.darcy(FIRST, RESOLUTION, key=jax.random.key(0))).model
    for medium in MEDIA:
        test, errors = darcy(medium, TESTED, seed=100), []
        for seed in range(1, 2 if options.quick else 4):
            data = darcy(medium, TUNED, seed)
            models = ux.fit(data, first).model, ux.fit(data).model, first
            errors.append([ux.evaluate(m, test, extrapolate=True).relative_l2 for m in models])
        tuned, scratch, before = map(statistics.median, zip(*errors, strict=True))
        name, note = f"darcy, tuned on {medium}", f"{before:.4f} before tuning"
        yield Row(name, "relative L2", tuned, {"from scratch": scratch}, note)
