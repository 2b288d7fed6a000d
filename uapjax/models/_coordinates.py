"""Presets that pass through finitely many coordinates, so that the two domains may differ."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError
from .._frozen import Frozen
from ..embeddings import (
    AbstractEmbedding,
    Coefficients,
    FromCube,
    Joint,
    Principal,
    Sensors,
    Standardised,
    numbers,
)
from ..heads import AbstractHead, BasisHead, JointHead, LearnedHead, PODHead
from ..neurons import Chain, Diagonal, Layer, Neurons, RankOne, gelu, mlp
from ..spaces import Grid, Pairs, Tensor, basis_for, each
from ._conditioning import ConditionedLayers
from ._networks import CoordinateNetwork
from ._operator import Operator
from ._preset import preset

Activation = Callable[[Array], Array]

_SENSORS, _STATISTICS = 1024, 2000
# Frequencies per axis that a Fréchet network sees, by dimension.
_MODES = {1: 16, 2: 6, 3: 3}


@preset()
def frechet_network(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 128,
    depth: int = 1,
    modes: int | Sequence[int] | None = None,
    activation: Activation | None = None,
) -> Operator:
    """Neurons ⟨ℓ, σ(Ax + b)⟩ on basis coefficients, then numbers or a POD head.

    The default σ is `RankOne`, with ψ = z constant and of unit length.
    """
    parts = [
        Coefficients(
            basis_for(grid, _MODES.get(grid.ndim, 2) if modes is None else modes)
            if grid.ndim
            else Tensor(),
            grid=grid,
            channels=quantity.channels,
        )
        for grid, quantity in zip(_input_grids(data), data.quantities[0], strict=True)
    ]
    centre, deviations = _statistics(parts, data)
    spreads = [np.sqrt(np.mean(own**2)) or 1 for own in deviations]
    scale = np.repeat(spreads, [part.size for part in parts]) / _shares(parts, data)
    first = Layer(Diagonal(1 / scale), -centre / scale)
    return _with_neurons(data, Joint.of(parts), first, width, depth, activation, key)


@preset(on_numbered=True)
def quasi_polish_network(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 128,
    depth: int = 1,
    size: int = 32,
    activation: Activation | None = None,
) -> Operator:
    """A Fréchet network on Π_D H(x), with D at most `size`.

    H squashes the standardised principal components of the inputs, or of the coordinates that the
    data's own embedding gives. The first layer undoes the cube's factors 1/i.
    """
    parts = _principal(data, size)
    centre, deviations = _statistics(parts, data)
    scale = np.concatenate([2 * np.maximum(d, 0.1 * d.max()) + (d.max() == 0) for d in deviations])
    embedding = Standardised(Joint.of(parts), 1 / scale, -centre / scale)
    first = Chain(FromCube(), Diagonal(2 * _shares(parts, data)))
    return _with_neurons(data, embedding, first, width, depth, activation, key, in_cube=True)


@preset(only_draws=True)
def deeponet(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 64,
    depth: int = 2,
    vectors: int = 32,
    activation: Activation = gelu,
) -> Operator:
    """DeepONet (Lu et al., 2021): a branch network on sensor values, and learned vectors v_m(y)."""
    keys, heads = jax.random.split(key), []
    for i, (grid, quantity) in enumerate(
        zip(each(data.codomain.grid), data.quantities[1], strict=True)
    ):
        if isinstance(grid, Grid) and grid.ndim:
            own = jax.random.fold_in(keys[0], i) if i else keys[0]
            trunk = {"key": own, "width": width, "depth": depth}
            heads.append(LearnedHead.random(grid, vectors, quantity.channels, **trunk))
        else:
            heads.append(BasisHead(Tensor(), quantity.channels))
    return _with_mlp(
        data, _sensors(data), JointHead.of(heads), [width] * depth, activation, keys[1]
    )


@preset(on_numbered=True)
def pod_deeponet(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 128,
    depth: int = 3,
    vectors: int = 64,
    activation: Activation = gelu,
) -> Operator:
    """POD-DeepONet (Lu et al., 2022): a branch network on sensor values, and the targets' POD."""
    return _with_mlp(
        data, _sensors(data), _pod_head(data, vectors), [width] * depth, activation, key
    )


@preset(on_numbered=True)
def pca_net(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 128,
    depth: int = 3,
    size: int = 64,
    vectors: int = 64,
    activation: Activation = gelu,
) -> Operator:
    """PCA-Net (Bhattacharya et al., 2021): a network between principal components."""
    parts = _principal(data, size), _pod_head(data, vectors)
    return _with_mlp(data, *parts, [width] * depth, activation, key)


def _input_grids(data: Pairs) -> list[Grid]:
    grids = [grid for grid in each(data.domain.grid) if isinstance(grid, Grid)]
    if len(grids) < len(data.domain.factors):
        raise InputError("This model needs a grid. On meshes, use the 'attention' model.")
    return grids


def _sensors(data: Pairs) -> list[AbstractEmbedding]:
    return [
        Sensors(grid.coarsened(_SENSORS), grid=grid, channels=quantity.channels)
        for grid, quantity in zip(_input_grids(data), data.quantities[0], strict=True)
    ]


def _principal(data: Pairs, size: int) -> list[AbstractEmbedding]:
    """Numbers beside other quantities are kept as they are."""
    grids = _input_grids(data)
    return [
        Principal.of(fields, grid, size)
        if grid.ndim or not grids[1:]
        else numbers(fields.shape[-1])
        for fields, grid in zip(data.input_fields(), grids, strict=True)
    ]


def _pod_head(data: Pairs, size: int) -> AbstractHead:
    heads = [
        PODHead.of(data.target_fields()[i], quantity.grid, size)
        if isinstance(quantity.grid, Grid) and quantity.grid.ndim
        else BasisHead(Tensor(), quantity.channels)
        for i, quantity in enumerate(data.quantities[1])
    ]
    return JointHead.of(heads)


def _statistics(parts: Sequence[AbstractEmbedding], data: Pairs) -> tuple[np.ndarray, list]:
    """The means of all coordinates, and the deviations of each part's."""
    given = zip(parts, data.input_fields(_STATISTICS), _input_grids(data), strict=True)
    found = [part.coordinates(fields, grid) for part, fields, grid in given]
    return np.concatenate([z.mean(axis=0) for z in found]), [z.std(axis=0) for z in found]


def _shares(parts: Sequence[AbstractEmbedding], data: Pairs) -> np.ndarray:
    """A gain for each coordinate, with which a number has as much say as a field's channel."""
    sizes = np.array([part.size for part in parts])
    channels = np.array([quantity.channels for quantity in data.quantities[0]])
    return np.repeat(np.sqrt(channels / channels.sum() * sizes.sum() / sizes), sizes)


def _with_mlp(
    data: Pairs,
    parts: Sequence[AbstractEmbedding],
    head: AbstractHead,
    widths: list[int],
    activation: Activation,
    key: PRNGKeyArray,
) -> Operator:
    embedding, sizes = Joint.of(parts), [sum(part.size for part in parts), *widths, head.size]
    if len(parts) > 1:
        embedding = Standardised(embedding, _shares(parts, data), np.zeros(sizes[0]))
    is_number = np.repeat([not grid.ndim for grid in _input_grids(data)], [p.size for p in parts])
    if widths and is_number.any() and not is_number.all():
        places = tuple(np.flatnonzero(is_number).tolist())
        body = ConditionedLayers.random(sizes, places, activation, key=key)
    else:
        body = mlp(sizes, activation, key=key)
    return Operator.around(CoordinateNetwork(embedding, body, head), data)


def _with_neurons(
    data: Pairs,
    embedding: AbstractEmbedding,
    first: Layer | Chain,
    width: int,
    depth: int,
    activation: Activation | None,
    key: PRNGKeyArray,
    in_cube: bool = False,
) -> Operator:
    unit, head = np.full(embedding.size, embedding.size**-0.5), _pod_head(data, 64)
    sigma = activation or RankOne(unit, unit)
    neurons = Neurons.random(embedding.size, head.size, sigma, width=width, depth=depth, key=key)
    network = CoordinateNetwork(embedding, Chain(Frozen(first), neurons), head, in_cube)
    return Operator.around(network, data)
