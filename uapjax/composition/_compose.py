from collections.abc import Callable
from typing import cast

import equinox as eqx
from jax.core import Tracer
from jaxtyping import ArrayLike, PyTree

from .._frozen import Frozen
from ..neurons._activations import as_activation
from ..neurons._operators import LayerDomain
from ._iterate import iterate
from ._loops import Depth
from ._stack import Repeatable


class Composed(eqx.Module):
    """The function x ↦ head(Sⁿ(x)), which `compose` returns."""

    head: Callable[[PyTree], PyTree]
    layer: Repeatable
    static_depth: int | None = eqx.field(static=True)
    traced_depth: ArrayLike | None

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(self, x: PyTree, grid: LayerDomain = None) -> PyTree:
        layer = self.layer.value if isinstance(self.layer, Frozen) else self.layer
        depth = self.traced_depth if self.static_depth is None else self.static_depth
        return self.head(iterate(layer, x, cast(Depth, depth)))


def compose(f: Callable[[PyTree], PyTree], S: Repeatable, n: Depth) -> Composed:
    """The function that applies S n times and then f: Φⁿf = f∘Sⁿ.

    The result is a pytree, so it can be trained and saved. Pass `Frozen(S)` to train only f.
    """
    depths = (None, n) if isinstance(n, Tracer) else (n.__index__(), None)
    return Composed(as_activation(f), as_activation(S), *depths)
