"""Our default sampler against 250 ancestral steps in PyTorch, around FNOs of one size."""

import functools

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
    return milliseconds(lambda: model.sample(jax.random.key(0), COUNT))


def neuraloperator() -> float:
    import time

    import torch
    from neuralop.models import FNO

    torch.set_default_device(pytorch.device())
    fno = FNO((MODES, MODES), 2, 1, WIDTH, lifting_channel_ratio=0, use_channel_mlp=False).eval()

    @torch.inference_mode()
    def sample(steps: int) -> float:
        began, v = time.perf_counter(), torch.randn(COUNT, 1, SIZE, SIZE)
        for level in np.linspace(1, 0.01, steps).tolist():
            noise = fno(torch.cat([v, torch.full_like(v, level)], dim=1))
            v = 0.99 * (v - 0.01 * noise) + 0.1 * level * torch.randn_like(v)
        pytorch.wait()
        return 1e3 * (time.perf_counter() - began)

    sample(5)
    return min(sample(250) for _ in range(2))
