"""neuraloperator's SFNO as a time step, trained by AdamW with a one-cycle rate on the clock.

It gets what uapjax has: standardised states and increments, an area-weighted relative L² loss, the
right quadrature, and each point's place in space. This file needs no uapjax.
"""

import time
from collections.abc import Callable

import numpy as np

from . import pytorch


def rollout_error(rollout: Callable[[np.ndarray, int], np.ndarray], path: str) -> float:
    """The one error measure of both sides: relative L² by area over whole rollouts, on average."""
    with np.load(path) as file:
        x = file["x"]
    areas = np.polynomial.legendre.leggauss(x.shape[2])[1][:, None]
    norms = lambda u: np.sqrt(np.sum(areas * u**2, axis=(1, 2, 3)))
    return float(np.mean(norms(rollout(x[:, 0], x.shape[1] - 1) - x[:, 1:]) / norms(x[:, 1:])))


def train(paths: list[str], settings: dict, seconds: float, clock: str = "perf_counter") -> dict:
    """Train on the first file until `seconds` after this call, imports included.

    Then test on the others, off the clock. The clock "process_time" suits tuning on a busy machine.
    """
    now = getattr(time, clock)
    deadline = now() + seconds
    import torch
    from neuralop.models import SFNO

    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as XLA does
    with np.load(paths[0]) as file:
        x = torch.tensor(file["x"])
    rows, columns = x.shape[2:]
    old, new = x[:, :-1].flatten(0, 1), x[:, 1:].flatten(0, 1)
    deviation, increment = x.std(), (new - old).std()
    height, areas = (
        torch.tensor(a).float()[:, None] for a in np.polynomial.legendre.leggauss(rows)
    )
    longitude, radius = torch.arange(columns) * (2 * np.pi / columns), (1 - height**2).sqrt()
    place = [radius * longitude.cos(), radius * longitude.sin(), -height.expand(rows, columns)]
    place = 3**0.5 * torch.stack(place)
    network = SFNO(
        n_modes=(settings["modes"], 2 * settings["modes"]),
        in_channels=4,
        out_channels=1,
        hidden_channels=settings["width"],
        n_layers=settings["depth"],
        positional_embedding=None,
        use_channel_mlp=settings["mlp"],
        factorization="dense",
    )
    for convolution in network.fno_blocks.convs:
        convolution.sht_grids = ["legendre-gauss"] * 2

    def step(u: torch.Tensor) -> torch.Tensor:
        given = torch.cat([u[:, None] / deviation, place.expand(len(u), -1, -1, -1)], dim=1)
        return u + increment * network(given)[:, 0]

    def loss(batch: torch.Tensor) -> torch.Tensor:
        norms = lambda w: (areas * w**2).sum(dim=(1, 2)).sqrt()
        return (norms(step(old[batch]) - new[batch]) / norms(new[batch])).mean()

    steps = pytorch.train_until(deadline, now, list(network.parameters()), loss, len(old), settings)

    @torch.no_grad()
    def rollout(start: np.ndarray, count: int) -> np.ndarray:
        frames = [torch.tensor(start)]
        for _ in range(count):
            frames.append(step(frames[-1]))
        return torch.stack(frames[1:], dim=1).numpy()

    return {
        "errors": [rollout_error(rollout, path) for path in paths[1:]],
        "steps": steps,
        "threads": torch.get_num_threads(),
    }
