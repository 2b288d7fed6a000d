"""PyTorch at its best on the device at hand."""

from collections.abc import Callable
from typing import Any

# The steps of the one-cycle schedule, among which the clock chooses.
PHASES = 10_000
LARGEST_GRADIENT = 1.0


def device() -> str:
    """On a GPU, float32 products take TF32, as they do in JAX, and cuDNN tries its algorithms."""
    import torch

    name = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("high" if name == "cuda" else "highest")
    torch.backends.cudnn.benchmark = True
    return name


def wait() -> None:
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()


def recorded(work: Callable[[], object]) -> Callable[[], object]:
    """The same work on the same tensors as one CUDA graph, which needs no Python to launch.

    Recording does the work three times. An optimiser inside it must be `capturable`.
    """
    import torch

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        work()
    return lambda keeping=work: graph.replay()


def train_until(
    deadline: float,
    now: Callable[[], float],
    weights: list,
    loss: Callable[[Any], Any],
    samples: int,
    settings: dict,
) -> int:
    """AdamW on a CPU, with a one-cycle rate that follows the clock. Returns the number of steps.

    `loss` is given the indices of a batch. The `settings` have its size and the peak rate.
    """
    import torch

    size, fused = settings["batch"], not any(weight.is_complex() for weight in weights)
    optimiser = torch.optim.AdamW(weights, weight_decay=1e-4, fused=fused, foreach=not fused)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings["rate"], PHASES)
    began, steps = None, 0
    while True:
        for batch in torch.randperm(samples).split(size)[: samples // size]:
            optimiser.zero_grad()
            loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(weights, LARGEST_GRADIENT, foreach=True)
            optimiser.step()
            steps += 1
            began = began or now()
            if (moment := now()) >= deadline:
                return steps
            schedule.last_epoch = int((moment - began) / (deadline - began) * (PHASES - 2))
            schedule.step()
