"""One of the `grid_peers`, trained by AdamW with a one-cycle rate that follows the clock.

It gets what uapjax has: standardised data and the relative L² loss; on trajectories, also windows
from every time offset, and increments as inputs and targets. On a GPU its whole step is one CUDA
graph, and its data stays on the card.
"""

import time
from collections.abc import Iterator

import numpy as np

from . import pytorch
from .measure import relative_l2

GIVEN = 10
# The steps that are queued on a GPU between looks at the clock.
_QUEUED = 16


def train(path: str, tests: list[str], settings: dict, seconds: float, seed: int = 0) -> dict:
    """Train until `seconds` after this call, imports included; then test, off the clock.

    The settings "axes" and "periodic" describe the grid; a further axis of pairs holds channels.
    With the setting "rollouts", those of each test file are saved beside it, under that suffix.
    """
    deadline = time.perf_counter() + seconds
    import torch

    from . import grid_peers

    device, axes = pytorch.device(), settings.get("axes", 2)
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # as XLA does

    def read(path: str) -> list[torch.Tensor]:
        arrays = torch.load(path) if path.endswith(".pt") else np.load(path)
        sides = [torch.as_tensor(arrays[k]).float().contiguous() for k in "xy" if k in arrays]
        if sides[1:]:
            sides = [u.reshape(*u.shape[: 1 + axes], -1).movedim(-1, 1) for u in sides]
        return [side.contiguous().to(device) for side in sides]

    (x, *y), history = read(path), settings.get("history", 1)
    channels = (x.shape[1], y[0].shape[1]) if y else (history, 1)
    shape = grid_peers.Shape(*channels, tuple(x.shape[2:]), settings.get("periodic", True))
    plain = grid_peers.network(settings, shape).to(device)
    network = torch.compile(plain, dynamic=False) if settings.get("compile") else plain
    pooled = [axis for axis in range(x.ndim) if axis != 1 or not y]
    (x_deviation, x_mean), (y_deviation, y_mean) = (
        torch.std_mean(u, pooled, keepdim=True) for u in (x, y[0] if y else x.diff(1, 1))
    )

    def model(x: torch.Tensor, network: torch.nn.Module) -> torch.Tensor:
        if y:
            return network((x - x_mean) / x_deviation) * y_deviation + y_mean
        features = torch.cat([(x[:, -1:] - x_mean) / x_deviation, x.diff(1, 1) / y_deviation], 1)
        return network(features) * y_deviation + y_mean + x[:, -1:]

    offsets, size = 1 if y else x.shape[1] - history, settings["batch"]
    picked, frames = (torch.arange(count, device=device) for count in (size, history + 1))

    def batches() -> Iterator[torch.Tensor]:
        while True:
            order = torch.randperm(len(x) * offsets, device=device)
            yield from order.split(size)[: len(order) // size]

    def advance() -> None:
        if y:
            inputs, targets = x[picked], y[0][picked]
        else:
            times = (picked % offsets)[:, None] + frames
            inputs, targets = x[(picked // offsets)[:, None], times].split(history, 1)
        optimiser.zero_grad()
        errors = (model(inputs, network) - targets).flatten(1).norm(dim=1)
        (errors / targets.flatten(1).norm(dim=1)).mean().backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), pytorch.LARGEST_GRADIENT, foreach=True)
        optimiser.step()

    graph = device == "cuda" and settings.get("graph", True)
    rate = torch.tensor(settings["rate"], device=device) if graph else settings["rate"]
    fused = not any(weight.is_complex() for weight in plain.parameters())
    optimiser = torch.optim.AdamW(
        plain.parameters(),
        rate,
        weight_decay=settings.get("decay", 1e-4),
        fused=fused,
        foreach=not fused,
        capturable=graph,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings["rate"], pytorch.PHASES, cycle_momentum=not graph
    )
    run, began = pytorch.recorded(advance) if graph else advance, None
    for steps, batch in enumerate(batches()):
        picked.copy_(batch)
        run()
        if graph and steps % _QUEUED:
            continue
        pytorch.wait()
        now = time.perf_counter()
        began = began or now  # the schedule starts after any compilation
        if now >= deadline:
            break
        schedule.last_epoch = int((now - began) / (deadline - began) * (pytorch.PHASES - 2))
        schedule.step()

    @torch.no_grad()
    def error(path: str) -> float:
        x, *targets = read(path)
        if targets:
            predicted = torch.cat([model(part, plain) for part in x.split(8)])
            return relative_l2(predicted.cpu().numpy(), targets[0].cpu().numpy())
        parts = list(x[:, :GIVEN].split(8))
        for _ in range(x.shape[1] - GIVEN):
            parts = [torch.cat([u, model(u[:, -history:], plain)], 1) for u in parts]
        if suffix := settings.get("rollouts"):
            np.save(path + suffix, torch.cat(parts)[:, GIVEN:].cpu().numpy())
        return relative_l2(*(u[:, GIVEN:].cpu().numpy() for u in (torch.cat(parts), x)))

    return {"errors": [error(test) for test in tests], "steps": steps}
