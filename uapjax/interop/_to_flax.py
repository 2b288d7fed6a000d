import jax.numpy as jnp
from jaxtyping import PyTree

from .._frozen import split_parameters
from ._flax import nnx
from ._names import Outline, named


class Fixed(nnx.Variable):
    """An array that is data, such as a POD basis, which an optimiser of `nnx.Param`s leaves be."""


class ToNNX(nnx.Module):
    """Wrap a model as a Flax NNX module, in which each trainable array is an `nnx.Param`.

    Call it like the model, on one sample. `.model` returns the model with the current parameters.
    """

    def __init__(self, model: PyTree) -> None:
        trained = named(split_parameters(model)[0])
        self.outline = nnx.static(Outline(model))
        # Copies, since a training step may donate the module's memory.
        self.arrays = nnx.Dict(
            {
                name: (nnx.Param if name in trained else Fixed)(jnp.array(array))
                for name, array in named(model).items()
            }
        )

    @property
    def model(self) -> PyTree:
        return self.outline({name: variable[...] for name, variable in self.arrays.items()})

    def __call__(self, *args: PyTree, **kwargs: PyTree) -> PyTree:
        return self.model(*args, **kwargs)
