"""neuraloperator's FNO or a U-Net, trained by AdamW with a one-cycle rate that follows the clock.

It gets what uapjax has: standardised data and the relative L² loss; on trajectories, also windows
from every time offset, and increments as inputs and targets. On a GPU its whole step is one CUDA
graph, and its data stays on the card.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import pytorch
from .measure import relative_l2

GIVEN, _PHASES = 10, 10_000
# The steps that are queued on a GPU between looks at the clock.
_QUEUED = 16


def _network(settings: dict, inputs: int, grid: tuple[int, ...]) -> Any:
    if "levels" in settings:
        from .unet import UNet

        return UNet(inputs, settings["width"], settings["levels"], grid[0])
    from neuralop.models import FNO

    return FNO(
        (settings["modes"],) * len(grid),
        *(inputs, 1, settings["width"]),
        domain_padding=settings.get("padding"),
        use_channel_mlp=settings.get("mlp", True),
    )


def train(path: str, tests: list[str], settings: dict, seconds: float, seed: int = 0) -> dict:
    """Train until `seconds` after this call, imports included; then test, off the clock.

    With the setting "rollouts", those of each test file are saved beside it, under that suffix.
    """
    deadline = time.perf_counter() + seconds
    import torch

    device = pytorch.device()
    torch.manual_seed(seed)

    def read(path: str) -> list[torch.Tensor]:
        arrays = torch.load(path) if path.endswith(".pt") else np.load(path)
        sides = [torch.as_tensor(arrays[k]).float().contiguous() for k in "xy" if k in arrays]
        return [side[:, None].to(device) for side in sides] if sides[1:] else [sides[0].to(device)]

    (x, *y), history = read(path), settings.get("history", 1)
    fno = _network(settings, history, x.shape[2:]).to(device)
    network = torch.compile(fno, dynamic=False) if settings.get("compile") else fno
    (x_deviation, x_mean), (y_deviation, y_mean) = map(
        torch.std_mean, (x, y[0] if y else x.diff(1, 1))
    )

    def model(x: torch.Tensor, network: torch.nn.Module) -> torch.Tensor:
        features = torch.cat([(x[:, -1:] - x_mean) / x_deviation, x.diff(1, 1) / y_deviation], 1)
        return network(features) * y_deviation + y_mean + (0 if y else x[:, -1:])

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
        optimiser.step()

    graph = device == "cuda" and settings.get("graph", True)
    rate = torch.tensor(settings["rate"], device=device) if graph else settings["rate"]
    optimiser = torch.optim.AdamW(
        fno.parameters(), rate, weight_decay=1e-4, foreach=True, capturable=graph
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings["rate"], _PHASES, cycle_momentum=not graph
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
        schedule.last_epoch = int((now - began) / (deadline - began) * (_PHASES - 2))
        schedule.step()

    @torch.no_grad()
    def error(path: str) -> float:
        x, *targets = read(path)
        if targets:
            predicted = torch.cat([model(part, fno) for part in x.split(8)])
            return relative_l2(predicted.cpu().numpy(), targets[0].cpu().numpy())
        parts = list(x[:, :GIVEN].split(8))
        for _ in range(x.shape[1] - GIVEN):
            parts = [torch.cat([u, model(u[:, -history:], fno)], 1) for u in parts]
        if suffix := settings.get("rollouts"):
            np.save(path + suffix, torch.cat(parts)[:, GIVEN:].cpu().numpy())
        return relative_l2(*(u[:, GIVEN:].cpu().numpy() for u in (torch.cat(parts), x)))

    return {"errors": [error(test) for test in tests], "steps": steps}
