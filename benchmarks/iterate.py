"""`iterate` against a plain `lax.scan` and a PyTorch loop, on 2²⁰ numbers.

"Gradient" is the value and the gradient of Σ Sⁿ(x), with respect to x and to the bias.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .measure import Options, Row, as_peer, isolated, milliseconds

DEPTHS = {"affine": (1, 2, 4, 8, 9, 16, 32, 64, 256, 512), "curved": (1, 3, 8, 20, 64, 512)}
DEPTHS["dense"] = (1, 8, 64, 512)


def _inputs(kind: str) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, (2**11, 2**6) if kind == "dense" else 2**20).astype(np.float32)
    return x, np.linalg.qr(rng.normal(size=(64, 64)))[0].astype(np.float32)


def _jax_functions(kind: str, n: int) -> dict[str, Callable]:
    import jax
    import jax.numpy as jnp

    import uapjax as ux

    A, curved = _inputs("dense")[1], ux.composition.Transitive(jnp.tanh)

    def layer(b: jax.Array) -> Callable:
        if kind == "dense":
            return ux.neurons.Layer(A, b, jnp.tanh)
        return ux.DiagonalLayer(curved if kind == "curved" else ux.composition.example_7(), b)

    def scan(x: jax.Array, b: jax.Array) -> jax.Array:
        S = layer(b)
        return jax.lax.scan(lambda x, _: (S(x), None), x, length=n)[0]

    def ours(x: jax.Array, b: jax.Array) -> jax.Array:
        return ux.iterate(layer(b), x, n)

    return {"uapjax": ours, "scan": scan}


def in_jax(kind: str) -> dict[str, dict[str, float]]:
    import jax

    x, b, times = jax.device_put(_inputs(kind)[0]), jax.numpy.ones(()), {}
    for n in DEPTHS[kind]:
        values = _jax_functions(kind, n)
        gradients = {
            name: jax.value_and_grad(lambda x, b, f=f: f(x, b).sum(), (0, 1))
            for name, f in values.items()
        }
        for mode, functions in (("value", values), ("gradient", gradients)):
            compiled = {name: jax.jit(f) for name, f in functions.items()}
            rounds = [
                {
                    name: milliseconds(lambda f=f: jax.block_until_ready(f(x, b)), 0.1)
                    for name, f in compiled.items()
                }
                for _ in range(7 if n < 64 else 3)
            ]
            times[f"{mode}, n = {n}"] = {name: min(r[name] for r in rounds) for name in compiled}
    return times


def in_torch(kind: str) -> dict[str, float]:
    import torch

    x, b = torch.tensor(_inputs(kind)[0], requires_grad=True), torch.ones((), requires_grad=True)

    def loop(n: int) -> torch.Tensor:
        y = x
        for _ in range(n):
            u = y + b
            if kind == "affine":
                y = torch.nn.functional.leaky_relu(u, 0.1 / 1.1).mul_(1.1).add_(0.1)
            else:
                y = torch.nn.functional.leaky_relu(u, 0.1).add_(u.relu().tanh()).add_(0.1)
        return y

    times = {}
    for n in (n for n in DEPTHS[kind] if n <= 256):
        times[f"value, n = {n}"] = milliseconds(torch.no_grad()(lambda n=n: loop(n)), 0.2)
        gradient = lambda n=n: torch.autograd.grad(loop(n).sum(), (x, b))
        times[f"gradient, n = {n}"] = milliseconds(gradient, 0.2)
    return times


def memory() -> dict[str, float]:
    import jax

    def megabytes(f: Callable) -> float:
        gradient = jax.jit(jax.grad(lambda x, b: f(x, b).sum(), (0, 1)))
        compiled = gradient.lower(_inputs("dense")[0], 1.0).compile()
        return compiled.memory_analysis().temp_size_in_bytes / 1e6

    return {name: megabytes(f) for name, f in _jax_functions("dense", 4096).items()}


def rows(options: Options) -> Iterator[Row]:
    for kind in DEPTHS:
        torch = {} if kind == "dense" else as_peer(in_torch, kind)
        for case, times in isolated(in_jax, kind)[1].items():
            peers = {"scan": times["scan"]} | ({"PyTorch": torch[case]} if case in torch else {})
            yield Row(f"iterate, {kind}: {case}", "ms", times["uapjax"], peers)
    used = isolated(memory)[1]
    yield Row("iterate, dense: gradient memory, n = 4096", "MB", used.pop("uapjax"), used)
