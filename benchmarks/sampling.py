"""Four jumps against 32 second-order steps in PyTorch, around FNOs of one size."""

import dataclasses
import functools
import itertools

import numpy as np

from . import pytorch
from .measure import milliseconds

COUNT, SIZE, WIDTH, MODES = 32, 32, 32, 16


def uapjax() -> float:
    import jax

    import uapjax as ux

    x = np.random.default_rng(0).standard_normal((1200, SIZE, SIZE), np.float32)
    fno = functools.partial(ux.models.fno, width=WIDTH, modes=MODES // 2)
    model = ux.diffusion.fit(x, fno, grid="periodic", steps=1).model
    # The time does not depend on the weights, so the jumps are not trained either.
    jumps = ux.diffusion.Jumps.of(model.denoiser, (*np.geomspace(40, 0.1, 8).tolist(), 0.0))
    model = dataclasses.replace(model, jumps=jumps)
    return milliseconds(lambda: model.sample(jax.random.key(0), COUNT, evaluations=4))


def neuraloperator(heun: bool) -> float:
    """Heun's method takes two evaluations for a step, and Adams-Bashforth's takes one."""
    import time

    import torch
    from neuralop.models import FNO

    torch.set_default_device(pytorch.device())
    fno = FNO((MODES, MODES), 2, 1, WIDTH, lifting_channel_ratio=0, use_channel_mlp=False).eval()

    @torch.inference_mode()
    def sample(steps: int) -> float:
        began, v = time.perf_counter(), torch.randn(COUNT, 1, SIZE, SIZE)
        slope_at = lambda v, level: fno(torch.cat([v, torch.full_like(v, level)], dim=1))
        last = None
        for level, lower in itertools.pairwise(np.linspace(1, 0, steps + 1).tolist()):
            slope, stride = slope_at(v, level), lower - level
            if heun and lower:
                v = v + stride * (slope + slope_at(v + stride * slope, lower)) / 2
            else:
                v = v + stride * (slope if heun or last is None else 1.5 * slope - 0.5 * last)
            last = slope
        pytorch.wait()
        return 1e3 * (time.perf_counter() - began)

    sample(5)
    return min(sample(32) for _ in range(2))
