"""PyTorch at its best on the device at hand."""

from collections.abc import Callable


def device() -> str:
    """On a GPU, float32 products take TF32, as they do in JAX."""
    import torch

    name = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("high" if name == "cuda" else "highest")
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
