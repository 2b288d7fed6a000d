"""Errors of the trained constructions of Kratsios's paper, beside plain networks."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

import uapjax as ux
from uapjax.composition import GrowthControlled, Power, example_7, weighted_norm
from uapjax.neurons import Chain, Identity, Layer, mlp

from .measure import Options, Row

FAR = np.sinh(np.linspace(-1, 1, 20_001) * np.arcsinh(1000))[:, None]


def transferred() -> tuple[float, float]:
    """δ and ε on [−5, 5] for a head near cos, and the target sin 3x."""
    x, S = np.linspace(-5, 5, 2001, dtype=np.float32), ux.DiagonalLayer(example_7())
    result = ux.training.transfer(ux.Pairs(x, np.sin(3 * x)), S, jnp.cos, key=jax.random.key(0))
    between = np.linspace(-5, 5, 30_000, dtype=np.float32)
    return result.delta, float(
        np.abs(result.fit.model.predict(between) - np.sin(3 * between)).max()
    )


def far_error(
    network: Callable, target: Callable, omega: Callable, x: np.ndarray, steps: int, **options: int
) -> float:
    """Train at the points x; return the weighted sup error over [−1000, 1000]."""
    data = ux.Pairs(x, target(x), weights=(omega(np.abs(x)) + 1) ** -2.0)
    trained = ux.fit(
        data, ux.models.vector_operator(network, data), steps=steps, **options
    ).model.network.body
    return float(weighted_norm(lambda x: trained(x) - target(x), omega, FAR))


def decaying(controlled: bool) -> float:
    network = mlp([1, 64, 64, 64, 1], jax.nn.relu, key=jax.random.key(0), scale=2)
    network = GrowthControlled(network, jnp.zeros_like, radius=8) if controlled else network
    target = lambda x: jnp.exp(-jnp.abs(x)) * jnp.cos(3 * x)
    return far_error(
        network, target, jnp.zeros_like, np.linspace(-8, 8, 8001), 8000, batch_size=256
    )


def quadratic(width: int, controlled: bool = True) -> float:
    network = mlp([1, width, width, 1], jax.nn.relu, key=jax.random.key(0))
    if controlled:
        squashed = Chain(Layer(Identity(), 0.0, jnp.arcsinh), network)
        network = GrowthControlled(squashed, Power(3), radius=500)
    x = 3 * np.tan(np.pi * (np.arange(8000) + 0.5) / 8000 - np.pi / 2)  # Cauchy quantiles
    return far_error(network, lambda x: x**2 + jnp.cos(3 * x), Power(3), x, 4000)


def rows(options: Options) -> Iterator[Row]:
    delta, epsilon = transferred()
    yield Row("transfer, cos to sin 3x", "sup error", epsilon, {}, f"δ = {delta:.2g}", target=0.01)
    plain = {"plain ReLU": decaying(False)}
    yield Row("growth control, exp(−abs x) cos 3x", "sup error", decaying(True), plain)
    for width in (4, 16, 64):
        name, plain = f"growth control, x² + cos 3x, width {width}", quadratic(width, False)
        yield Row(name, "weighted error", quadratic(width), {"plain ReLU": plain})
