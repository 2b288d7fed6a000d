import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from .._errors import InputError, require_kind
from .._frozen import split_parameters
from .._host import as_inexact
from ..embeddings import AbstractEmbedding
from ..spaces import (
    Codebook,
    Domain,
    Grid,
    Pairs,
    Quantity,
    Scaling,
    Several,
    Side,
    Space,
    Where,
    by_factor,
    each,
    interpolate,
    together,
)
from ..spaces._data._quantity import quantities
from . import _predictor
from ._bands import Bands
from ._networks import AbstractNetwork, Domains
from ._novelty._seen import Seen
from ._novelty._verdict import Novelty
from ._prior import Prior, completed
from ._training_pairs import TrainingPairs

ByName = Mapping[str, Any]


class Operator(eqx.Module):
    """A network with the spaces and the normalisation of its data: all that prediction needs.

    Call it on one sample, in the data's own layout and units, at any resolution. It is a pure
    function and a pytree, so `jax.jit`, `jax.vmap` and `jax.grad` apply. A side that was a
    dictionary in training is one here too, and the fields below are then tuples.
    """

    network: AbstractNetwork
    domain: Side
    codomain: Side
    input_scaling: Several[Scaling]
    target_scaling: Several[Scaling]
    embedding: AbstractEmbedding | None = None
    codebook: Codebook | None = None
    prior: Several[Prior | None] = None
    bands: Several[Bands] | None = None
    outside: Several[Bool[Array, "..."] | None] = None
    """Any values of a target's field that are outside the domain whatever the input."""
    seen: Several[Seen] | None = None
    """A summary of the training inputs, by which `novelty` judges new ones."""
    trained_on: TrainingPairs | None = None
    """What tells the pairs that it was trained on from others."""

    @classmethod
    def around(cls, network: AbstractNetwork, data: Pairs) -> Self:
        """Give a network the spaces and the statistics of `data`."""
        priors = [
            Prior.of(np.asarray(quantity.encode(data.loaded().inputs[i][1][:])))
            if quantity.space.gaps and not quantity.space.mesh
            else None
            for i, quantity in enumerate(data.quantities[0])
        ]
        outside = [None if mask is None else jax.device_put(mask) for mask in data.outside]
        scalings = data.scalings[0], _target_scaling(getattr(network, "keeps_zeros", False), data)
        codes = data.embedding, data.codebook
        spaces = data.domain, data.codomain
        return cls(network, *spaces, *scalings, *codes, together(priors), None, together(outside))

    def having_seen(self, data: Pairs) -> Self:
        """This model with a summary of the inputs that it was trained on. `fit` adds one."""
        require_kind("data", data, Pairs, "`ux.Pairs(x, y)`")
        data = data.loaded().conformed(self.domain, self.codomain)
        given = zip(data.inputs, self.quantities(data.domain)[0], self.domain.factors, strict=True)
        seen = [Seen.of(samples, own, known.grid) for (_, samples), own, known in given]
        return dataclasses.replace(self, seen=together(seen))

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(
        self, x: Any, *, grid: Grid | ByName | None = None, onto: Where | ByName | None = None
    ) -> Any:
        """The output for one input; with a codebook, its code.

        `grid` is where `x` is sampled; by default, the training layout at the size of `x`. `onto`
        is a grid or a list of points; by default, the training grid, refined as the input is.
        Either may be a dictionary by name.
        """
        x = x if self.embedding is None else self.embedding.functionals(x)
        arrays = list(map(_as_sample, self.domain.factors, self.domain.take(x)))
        domain, codomain = self.spaces(self.domain.give([u.shape for u in arrays]), grid, onto)
        inputs, targets = self.quantities(domain, codomain)
        encoded = [own.encode_one(u) for own, u in zip(inputs, arrays, strict=True)]
        given = zip(codomain.factors, _options(self.codomain, onto, "onto"), strict=True)
        wheres = [
            space.grid if where is None or isinstance(where, Domain) else as_inexact(where)
            for space, where in given
        ]
        v = self.network(together(self.completed(encoded, domain)), domain.grid, together(wheres))
        outputs = []
        for i, (own, field) in enumerate(zip(targets, each(v), strict=True)):
            field, outside = own.decode_one(field), self.outside_of(i, encoded, domain, wheres[i])
            if outside is not None:
                field = field.__array_namespace__().where(outside, np.nan, field)
            outputs.append(codomain.factors[i].at(wheres[i]).from_field(field))
        return codomain.give(outputs)

    def quantities(
        self, domain: Side | None = None, codomain: Side | None = None
    ) -> tuple[list[Quantity], list[Quantity]]:
        """Its inputs and its targets; by default at the training resolution."""
        return (
            quantities(domain or self.domain, self.input_scaling, is_input=True),
            quantities(codomain or self.codomain, self.target_scaling, is_input=False),
        )

    def completed(self, encoded: list[Array], domain: Side) -> list[Array]:
        """One sample's encoded inputs as the network takes them: gaps filled, and masks added."""
        given = zip(self.quantities(domain)[0], self.domain.factors, each(self.prior), strict=True)
        return [
            completed(u, quantity, prior if quantity.grid == trained.grid else None)
            for u, (quantity, trained, prior) in zip(encoded, given, strict=True)
        ]

    def outside_of(
        self, target: int, encoded: list[Array], domain: Side, where: Where | Domain
    ) -> Bool[Array, "..."] | None:
        """Where one sample's output field is outside the domain; None if that is nowhere."""
        space, fixed = self.codomain.factors[target], each(self.outside)[target]
        masks = [] if fixed is None else [_moved(fixed, space.grid, where)]
        for i, channel in dict.fromkeys(mark[:2] for mark in space.marks):
            firsts = each(self.input_scaling)[i].first_channels
            marking = encoded[i] if channel is None else encoded[i][..., firsts[channel], None]
            mask = jnp.isnan(marking).all(axis=-1, keepdims=True)
            marked = [(i, channel, own) in space.marks for own in range(space.channels)]
            moved = _moved(mask, domain.factors[i].grid, where)
            masks.append(moved & np.array(marked, ndmin=moved.ndim))
        return jnp.stack(masks).any(axis=0) if masks else None

    def spaces(
        self,
        shape: tuple[int, ...] | ByName,
        grid: Domain | ByName | None = None,
        onto: Where | Domain | ByName | None = None,
    ) -> tuple[Side, Side]:
        """The spaces of an input of this shape and of its output."""
        given = self.domain.factors, self.domain.take(shape), _options(self.domain, grid, "grid")
        inputs = [space.holding(*own) for space, *own in zip(*given, strict=True)]
        _check_rows(self.domain, inputs)
        targets = []
        wheres = _options(self.codomain, onto, "onto")
        for space, where in zip(self.codomain.factors, wheres, strict=True):
            if not isinstance(where, Domain):
                where = self._following(space.grid, inputs)
            targets.append(space.on(where))
        return self.domain.with_factors(inputs), self.codomain.with_factors(targets)

    def _following(self, output: Domain, inputs: list[Space[Domain]]) -> Domain:
        """An output's domain, refined as the input on it is, or else one with as many axes."""
        grids = [(a.grid, b.grid) for a, b in zip(self.domain.factors, inputs, strict=True)]
        outline = output.ndim, len(output.axes)
        alike = [pair for pair in grids if (pair[0].ndim, len(pair[0].axes)) == outline]
        alike.sort(key=lambda pair: (pair[0] != output, not pair[0].shares_box(output)))
        return output.following(*alike[0]) if alike else output

    def chunk(self, grid: Domains) -> int:
        """How many samples on this grid to compute at once."""
        return self.network.chunk(grid)

    # The rest works on the host, on many samples.

    def predict(
        self,
        x: Any,
        *,
        grid: Grid | ByName | None = None,
        onto: Grid | ByName | None = None,
        extrapolate: bool = False,
    ) -> Any:
        """The outputs for many inputs: checked, compiled, and computed a chunk at a time.

        With a codebook they are its nearest words. Meshes come back padded with NaN. `Stored`
        inputs give `Stored` outputs, which are computed as they are read.

        A warning counts any unusual inputs, and a gross mismatch with the training data is
        refused; see `novelty`. `extrapolate` turns both off.
        """
        return _predictor.predict(self, x, grid, onto, extrapolate)

    def predict_bands(
        self, x: Any, coverage: float = 0.9, *, extrapolate: bool = False
    ) -> tuple[Any, Any]:
        """Lower and upper bounds. Each quantity lies wholly between them with chance `coverage`.

        For an unusual input nothing can be promised, so they are infinite.
        """
        return _predictor.bands(self, x, coverage, extrapolate)

    def novelty(self, x: Any, *, grid: Domain | ByName | None = None) -> Novelty:
        """How unlike the training inputs each of many inputs is."""
        return _predictor.novelty(self, _predictor.checked(self, x), grid)

    def inputs(self, x: Any) -> Any:
        """Many inputs as checked arrays, after any embedding."""
        return _predictor.checked(self, x)

    def outputs(
        self, x: Any, grid: Domain | ByName | None = None, onto: Domain | ByName | None = None
    ) -> Any:
        """The outputs, or their codes, for the result of `inputs`."""
        return _predictor.outputs(self, x, grid, onto)

    def novelty_of(self, data: Pairs) -> Novelty:
        """`novelty` for the inputs of pairs that are in this model's spaces."""
        grids = {space.name: space.grid for space in data.domain.factors}
        return _predictor.novelty(self, data.x, grids)

    def descriptors(self, x: Any) -> np.ndarray:
        """A short vector for each of the result of `inputs`, by which bands set their width."""
        return _predictor.descriptors(self, x)

    def run(self, fields: Several[np.ndarray], grid: Domains, onto: Domains) -> Several[np.ndarray]:
        """The network on many standardised fields."""
        return _predictor.run(self, fields, grid, onto)

    def __str__(self) -> str:
        trained, stored = (
            sum(getattr(a, "size", 0) for a in jax.tree.leaves(part))
            for part in split_parameters(self)
        )
        lines = [
            f"{type(self.network).__name__}: {trained:,} trained parameters, {stored:,} fixed",
            f"input  {self.domain.describe(None, self.embedding)}",
            f"target {self.codomain.describe(None, self.codebook)}",
        ]
        inputs, targets = self.quantities()
        lines += [own.scale_note for own in inputs + targets if own.scaling.scales]
        if self.bands:
            lines.append(f"bands calibrated on {len(each(self.bands)[0].scores)} samples")
        return "\n".join(lines)

    __repr__ = __str__


def _as_sample(space: Space[Domain], given: Any) -> Any:
    """As in training, a quantity on a mesh may leave out the axis of its only channel."""
    u = as_inexact(space.grid.as_array(given))
    return u[:, None] if space.mesh and space.channel_axis and u.ndim == 1 else u


def _check_rows(trained: Side, inputs: list[Space[Domain]]) -> None:
    meshes = {}
    for known, space in zip(trained.factors, inputs, strict=True):
        if known.mesh and space.grid != (mesh := meshes.setdefault(known.grid, space.grid)):
            raise InputError(f"{space.name!r} has {space.grid.size} rows for {mesh.size} nodes.")


def _target_scaling(keeps_zeros: Several[bool], data: Pairs) -> Several[Scaling]:
    """A mean, or a logarithm, would move the zeros that a head has by construction."""
    scalings = list(each(data.scalings[1]))
    for i in np.flatnonzero(np.broadcast_to(keeps_zeros, len(scalings))):
        linear = data.replace(scales=[()] * len(data.scales)) if scalings[i].scales else data
        scalings[i] = each(linear.scalings[1])[i].uncentred()
    return together(scalings)


def _options(side: Side, option: object, what: str) -> list:
    """A grid or points for each quantity. One for several is for the fields that it can be for."""
    options = by_factor(side, option, what)
    if isinstance(side, Space) or option is None or isinstance(option, Mapping):
        return options
    ndim = option.ndim if isinstance(option, Domain) else (*np.shape(option), 1)[1]  # pyright: ignore
    if not any(factor.grid.ndim == ndim for factor in side.factors):
        raise InputError(f"`{what}` has {ndim} axes, as none of {side.name} has; give it by name.")
    # Beside curves, it is not for a mesh, whose nodes have one axis too.
    has_curves = any(len(factor.grid.axes) == 1 for factor in side.factors)
    fits = (own.grid.ndim == ndim and not (own.mesh and has_curves) for own in side.factors)
    return [option if own else None for own in fits]


def _moved(mask: Array, grid: Any, where: Where | Domain) -> Array:
    """A mask (*grid, channels) at other points, whose last coordinates are that grid's."""
    if isinstance(where, Domain):
        own, shape = Grid(*where.axes[-grid.ndim :]), where.shape
    else:
        points = jnp.asarray(where)
        points = points.reshape(len(points), -1)
        own, shape = points[:, -grid.ndim :], (len(points),)
    return jnp.broadcast_to(
        interpolate(mask.astype(float), grid, own) > 0.5, (*shape, mask.shape[-1])
    )
