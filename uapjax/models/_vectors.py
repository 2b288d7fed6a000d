from collections.abc import Callable

from jaxtyping import Array

from .._errors import InputError
from ..embeddings import numbers
from ..heads import BasisHead
from ..spaces import Pairs, Scaling, Tensor, single
from ._networks import CoordinateNetwork
from ._operator import Operator


def vector_operator(function: Callable[[Array], Array], data: Pairs) -> Operator:
    """A module from R^m to R^n as a model for `fit`, in the data's own units.

    Nothing is normalised, since where the origin is matters to an orbit or a growth bound. After
    training, the module is `model.network.body`.
    """
    domain, codomain = (single(side, "A vector operator") for side in (data.domain, data.codomain))
    m, n = domain.channels, codomain.channels
    if domain.grid.ndim or codomain.grid.ndim:
        raise InputError(
            f"Expected pairs of numbers or vectors, but the input is {data.domain} and the target "
            f"is {data.codomain}. Mark a vector's axis: `input_channels='last'`."
        )
    network = CoordinateNetwork(numbers(m), function, BasisHead(Tensor(), n))
    dtype = codomain.to_field(data.y[:1]).dtype.name
    unscaled = Scaling.identity(m, dtype), Scaling.identity(n, dtype)
    return Operator(network, domain, codomain, *unscaled, data.embedding)
