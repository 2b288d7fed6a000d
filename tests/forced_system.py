"""A forced system with a known solution, and a stepper that has learned it."""

import functools

import numpy as np

import uapjax as ux
from uapjax.dynamics import fit

SMALL = functools.partial(ux.models.spectral_operator, width=12, depth=1, modes=2)
RING = ux.Grid(8, layout="periodic")
WAVES = np.stack([f(2 * np.pi * np.arange(8) / 8) for f in (np.sin, np.cos)])


def driven(count, frames, seed=0):
    """∂ₜu = f + g + c, by the trapezoid rule: a field, a number and a constant. Steps vary."""
    rng = np.random.default_rng(seed)
    f, g = rng.normal(size=(count, frames, 2)) @ WAVES, rng.normal(size=(count, frames))
    c, t = rng.normal(size=count), np.cumsum(rng.uniform(0.05, 0.15, (count, frames)), axis=1)
    slopes = f + g[..., None] + c[:, None, None]
    changes = np.diff(t)[..., None] * (slopes[:, 1:] + slopes[:, :-1]) / 2
    u = np.cumsum(np.concatenate([rng.normal(size=(count, 1, 2)) @ WAVES, changes], 1), axis=1)
    return {"u": u, "f": f, "g": g, "c": c, "t": t}


def known(a):
    return {"parameters": a["c"], "forcing": {"g": a["g"], "f": a["f"]}, "times": a["t"]}


@functools.cache
def trained_stepper():
    a = driven(200, 6)
    return fit(a["u"], SMALL, grid=RING, name="u", calibration=0.3, steps=400, **known(a)).model
