"""Ordinary feed-forward heads for Corollary 4: a shallow one, and its deep narrow equal."""

from typing import Annotated

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError
from .._types import Function, LayerLike, Numbers
from ..neurons import Chain, Dense, Layer
from ..spaces._transform import as_float
from ._activations import LeakyAffine
from ._diagonal import require_diagonal
from ._iterate import iterate
from ._stack import Stack


def shallow_head(
    S: LayerLike,
    n: int,
    head: Function,
    target: Function,
    points: Annotated[Numbers, "samples m"],
    *,
    width: int = 512,
    key: PRNGKeyArray,
) -> Chain:
    """Fit a network h with one hidden layer, so that h ≈ head and h∘Sⁿ ≈ target at the points.

    The hidden layer uses the activation of S. Sⁿ compresses part of the box so much that evenly
    spaced neurons could not resolve it. So half of the neurons have their kink at one of the
    points, and half at the image of one. The output layer is fitted by least squares.
    """
    sigma, x = require_diagonal(S, "shallow_head").activation, as_float(points)
    places = np.concatenate([x, iterate(S, x, n)], dtype=float)
    wanted = np.concatenate([jax.vmap(f)(x) for f in (head, target)]).reshape(len(places), -1)
    directions = np.array(jax.random.normal(key, (width, x.shape[1])), float)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    spread = np.linspace(0, len(x) - 1, -(-width // 2)).astype(int)
    anchors = places[np.r_[spread, len(x) + spread][:width]]
    first = Layer(directions, -np.sum(directions * anchors, axis=1), sigma)
    features = np.asarray(first(as_float(places)), float)
    features = np.c_[features, np.ones(len(places))]
    weights = np.linalg.lstsq(features, wanted, rcond=np.finfo(x.dtype).eps)[0]
    return Chain(first, Layer(weights[:-1].T, weights[-1]))


class DeepNarrow(eqx.Module):
    """A feed-forward network R^m → R^n whose hidden layers all have width m + n + 2."""

    first: Layer
    middle: Stack
    last: Layer

    @classmethod
    def of(cls, shallow: Chain, radius: float) -> "DeepNarrow":
        """The network that equals a shallow `LeakyAffine` one on [−radius, radius]^m.

        As in Kidger and Lyons (2020), m neurons carry the input, n carry the running sum, and the
        other two compute the next pair of hidden units. The carried values are shifted above zero,
        where the activation is affine. Rounding errors grow with the size of that shift.
        """
        match shallow.layers:
            case Layer(A=Dense(matrix=A), b=b, activation=LeakyAffine() as sigma), Layer(
                A=Dense(matrix=C), b=c, activation=None
            ) if not any(map(np.ndim, jax.tree.leaves(sigma))):
                A, b, C, c = (np.asarray(part, float) for part in (A, b, C, c))
            case _:
                raise InputError("Expected a dense layer of one LeakyAffine, then an affine one.")
        odd, (n, m) = len(b) % 2, (len(c), A.shape[1])
        A, b, C = np.pad(A, ((0, odd), (0, 0))), np.pad(b, (0, odd)), np.pad(C, ((0, 0), (0, odd)))
        steepest = max(float(sigma.below), float(sigma.above))
        largest = steepest * (radius * np.abs(A).sum(1) + np.abs(b)) + abs(float(sigma.offset))
        lift = np.r_[np.full(m, radius), np.abs(C) @ largest, 0, 0]
        # A layer's output z holds (input, sum, pair) = (z − shift) / gain.
        gain = np.r_[np.full(m + n, float(sigma.above)), 1, 1]
        shift = gain * lift + np.r_[np.full(m + n, float(sigma.offset)), 0, 0]
        matrices = np.tile(np.diag(np.r_[np.ones(m + n), 0, 0]), (len(b) // 2 + 1, 1, 1))
        matrices[:-1, -2:, :m] = A.reshape(-1, 2, m)
        matrices[1:, m:-2, -2:] = C.T.reshape(-1, 2, n).swapaxes(1, 2)
        biases = lift + np.pad(b.reshape(-1, 2), ((0, 0), (m + n, 0)))
        later = matrices[1:] / gain
        middle = jax.vmap(lambda A, b: Layer(A, b, sigma))(
            later[:-1], biases[1:] - later[:-1] @ shift
        )
        last = later[-1, m:-2]
        return cls(
            Layer(matrices[0, :, :m], biases[0], sigma),
            Stack(middle),
            Layer(last, c - last @ shift),
        )

    def __call__(self, x: Annotated[Array, "... m"], grid: None = None) -> Float[Array, "... n"]:
        return self.last(iterate(self.middle, self.first(x), len(self.middle)))
