"""One Adam step of a four-layer classic FNO, its inference and its memory, in each library.

All have a linear lift and no channel MLP. uapjax and neuraloperator have a head with one hidden
layer; pdequinox's is linear. `modes` counts both signs, as neuraloperator does. uapjax sums
its gradient over chunks of the batch, so each peer is timed both whole and in the same chunks.
In inference, pdequinox's chunks also run side by side in threads, as ours do.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from . import pytorch
from .measure import Options, Row, as_peer, geometric_mean, isolated, milliseconds, peak_megabytes

# Batch, grid, width and modes.
SHAPES = [
    (32, [16, 16], 24, 8),
    (20, [1024], 64, 32),
    (20, [64, 64], 32, 16),
    (8, [8192], 32, 64),
    (20, [1024], 32, 512),
    (20, [64, 64], 32, 48),
    (20, [85, 85], 32, 24),
    (8, [128, 128], 32, 24),
    (2, [421, 421], 32, 24),
    (4, [32, 32, 32], 20, 12),
    (2, [64, 64, 64], 20, 16),
]
_QUICK, _NOTED = 3, ("parameters", "first")
Side = tuple[Callable[[], Any], Callable[[int], Callable[[], Any]], dict[str, float]]


def _fields(batch: int, grid: list[int]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((2, batch, 1, *grid), np.float32)


def _stepping(step: Callable, held: list, batch: Any) -> Callable[[], None]:
    """A call that advances the state in `held`."""
    import jax

    step = jax.jit(step, donate_argnums=0)
    return lambda: held.append(jax.block_until_ready(step(held.pop(), batch)))


def uapjax(batch: int, grid: list[int], width: int, modes: int) -> Iterator[Side | None]:
    import jax
    import optax

    import uapjax as ux
    from uapjax import training

    yield jax.numpy.ones(1).block_until_ready()
    data = ux.Pairs(*_fields(batch, grid), "periodic")
    fno = functools.partial(ux.models.fno, data, width=width, modes=modes // 2)
    model = jax.jit(fno)(key=jax.random.key(0))
    optimiser, samples, on = optax.adam(1e-3), training.encode(model, data), data.domain.grid
    step = functools.partial(
        training.step, objective=training.Supervised.of(model, data), optimiser=optimiser
    )
    held = [training.start(model, optimiser)]
    facts = {"parameters": sum(leaf.size for leaf in jax.tree.leaves(model))}
    facts["chunk"] = max(n for n in range(1, min(model.chunk(on), batch) + 1) if batch % n == 0)
    chunked = lambda state, samples: step(state, samples, chunk=model.chunk(on))[0]

    def inference(count: int) -> Callable[[], Any]:
        if count > 1:
            return lambda: held[0].model.predict(data.x)
        one, x = jax.jit(held[0].model), jax.device_put(data.x[0])
        return lambda: one(x).block_until_ready()

    yield _stepping(chunked, held, samples), inference, facts
    yield jax.jit(step).lower(*held, samples).cost_analysis()


def pdequinox(
    batch: int, grid: list[int], width: int, modes: int, chunk: int = 0
) -> Iterator[Side | None]:
    import equinox as eqx
    import jax
    import optax
    from pdequinox.arch import ClassicFNO

    from uapjax._host import cores
    from uapjax.training._loop._step import sum_over_chunks

    yield jax.numpy.ones(1).block_until_ready()
    sizes = {"hidden_channels": width, "num_modes": modes // 2}
    model = ClassicFNO(len(grid), 1, 1, **sizes, key=jax.random.key(0))
    (parameters, rest), optimiser = eqx.partition(model, eqx.is_array), optax.adam(1e-3)
    forward = lambda state, x: jax.vmap(eqx.combine(state[0], rest))(x)

    def step(state: tuple, batch: tuple) -> tuple:
        loss = lambda p, x, y: ((forward([p], x) - y) ** 2).sum() / batch[1].size
        of_chunk = lambda part: jax.grad(loss)(state[0], *part)
        gradient = sum_over_chunks(of_chunk, batch, chunk or len(batch[0]))
        updates, moments = optimiser.update(gradient, state[1])
        return optax.apply_updates(state[0], updates), moments

    facts = {"parameters": sum(p.size for p in jax.tree.leaves(parameters))}
    held = [(parameters, optimiser.init(parameters))]
    samples = jax.device_put(tuple(_fields(batch, grid)))

    def inference(count: int) -> Callable[[], Any]:
        compiled, x = jax.jit(functools.partial(forward, held[0])), samples[0][:count]
        size = max(chunk // 2, 1) if chunk else count  # `predict` halves its chunks too
        parts = [x[i : i + size] for i in range(0, count, size)]
        if len(parts) == 1:
            return lambda: compiled(x).block_until_ready()
        pool = ThreadPoolExecutor(cores())
        return lambda: list(pool.map(lambda part: compiled(part).block_until_ready(), parts))

    yield _stepping(step, held, samples), inference, facts


def neuraloperator(
    batch: int,
    grid: list[int],
    width: int,
    modes: int,
    chunk: int = 0,
    compiled: bool = False,
    graph: bool = False,
) -> Iterator[Side | None]:
    import torch
    from neuralop.models import FNO

    device = pytorch.device()
    graph = graph and device == "cuda"
    yield torch.ones(1, device=device)
    x, y = torch.tensor(_fields(batch, grid), device=device)
    model = FNO((modes,) * len(grid), 1, 1, width, lifting_channel_ratio=0, use_channel_mlp=False)
    optimiser = torch.optim.Adam(
        model.to(device).parameters(), 1e-3, foreach=True, capturable=graph
    )
    count = sum(p.numel() * (1 + p.is_complex()) for p in model.parameters())
    model = torch.compile(model, dynamic=False) if compiled else model

    def update() -> None:
        optimiser.zero_grad()
        for inputs, targets in zip(x.split(chunk or batch), y.split(chunk or batch), strict=True):
            (((model(inputs) - targets) ** 2).sum() / y.numel()).backward()
        optimiser.step()

    run = pytorch.recorded(update) if graph else update

    def advance() -> None:
        run()
        pytorch.wait()

    def inference(count: int) -> Callable[[], Any]:
        parts = x[:count].split(chunk or count)
        return torch.no_grad()(lambda: [model(part) for part in parts][-1].ravel()[0].item())

    yield advance, inference, {"parameters": count}


SIDES = {side.__name__: side for side in (uapjax, neuraloperator, pdequinox)}
SIDES["torch.compile"] = functools.partial(neuraloperator, compiled=True)
_ON_A_GPU = {
    "CUDA graph": functools.partial(neuraloperator, graph=True),
    "torch.compile and CUDA graph": functools.partial(neuraloperator, compiled=True, graph=True),
}


def label(batch: int, grid: list[int], width: int, modes: int) -> str:
    return f"batch {batch}, {'×'.join(map(str, grid))}, width {width}, {modes} modes"


def prepared(side: str, shape: list) -> Callable[[], float]:
    """A compiled step, and a call that times it."""
    _, (advance, *_) = itertools.islice((SIDES | _ON_A_GPU)[side](*shape), 2)
    advance()
    return lambda: milliseconds(advance, 0.4)


def measured(side: str, shape: list) -> dict[str, float]:
    """Each side pauses after its imports, so that memory counts from the interpreter's own."""
    stages = SIDES[side](*shape)
    next(stages)
    before, began = peak_megabytes(), time.perf_counter()
    advance, inference, facts = next(stages)
    advance()
    facts |= {"first": time.perf_counter() - began, "step": milliseconds(advance)}
    facts["megabytes"] = peak_megabytes() - before
    facts |= {n: milliseconds(inference(n), 0.4) for n in (1, shape[0])}
    return facts | {"flops": (next(stages, None) or {}).get("flops", 0)}


def _of_peer(side: str, shape: list) -> dict[str, float]:
    if side == "pdequinox":  # it shares our JAX
        return isolated(measured, side, shape)[1]
    return as_peer(measured, side, shape)


def rows(options: Options) -> Iterator[Row]:
    peers = [
        side
        for side in list(SIDES)[1 : 3 if options.quick else None]
        if side not in options.without
    ]
    done: dict[str, list[Row]] = {
        "step": [],
        "inference, batch 1": [],
        "inference, whole batch": [],
    }
    for shape in SHAPES[: _QUICK if options.quick else None]:
        batch, shown = shape[0], label(*shape)
        found = {"uapjax": isolated(measured, "uapjax", shape)[1]}
        for side in peers:
            found[side] = _of_peer(side, shape)
            if (chunk := found["uapjax"]["chunk"]) < batch:
                found[f"{side} in chunks"] = _of_peer(side, [*shape, chunk])
        column = lambda name, found=found: {side: own[name] for side, own in found.items()}
        for (kind, listed), name in zip(done.items(), ("step", "1", str(batch)), strict=True):
            times = column(name)
            listed.append(Row(f"FNO {kind}: {shown}", "ms", times.pop("uapjax"), times))
        counts, firsts = (" / ".join(f"{v:.3g}" for v in column(n).values()) for n in _NOTED)
        yield Row(
            **vars(step := done["step"][-1])
            | {"note": f"parameters {counts}; seconds to the first step {firsts}"}
            | {"megabytes": column("megabytes")}
            | {"flops": 1e3 * found["uapjax"]["flops"] / step.ours}
        )
        yield from (listed[-1] for listed in list(done.values())[1:])
    yield from (geometric_mean(f"FNO {kind}", listed) for kind, listed in done.items())
