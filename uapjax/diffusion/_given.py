"""What a conditional model is given: from a user's values to the fields that a denoiser takes."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array

from .._errors import InputError
from .._host import Samples, as_inexact, in_chunks
from .._types import Indexed
from ..embeddings import AbstractEmbedding
from ..models import Given, Seen
from ..spaces import (
    Codebook,
    Domain,
    Grid,
    Pairs,
    Product,
    Quantity,
    Scaling,
    Several,
    Side,
    Space,
    each,
    fill_gaps,
    restrict,
    together,
)
from ..spaces._data._masks import check_present

Labels = Indexed | Mapping[str, Indexed]
"""A class for each sample; or several kinds of class, by name."""
UNNAMED = "class"


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The given quantities. An `embedding` is the first one's, and `classes` go by name."""

    side: Side
    scalings: Several[Scaling]
    seen: Several[Seen | None]
    embedding: AbstractEmbedding | None
    classes: Mapping[str, Codebook]
    nodes: Grid | None
    """The grid that numbers the nodes of a mesh, and so has no other resolution."""

    def checked(self, x: Any, grids: Mapping[str, Domain] | None = None) -> list[Given]:
        """Many inputs as arrays, with what `Novelty` needs to judge them.

        An input that `grids` does not name has the model's layout, at its own resolution.
        """
        spaces, arrays = self.side.factors, []
        for i, (space, samples) in enumerate(zip(spaces, self.side.take(x), strict=True)):
            if space.name in self.classes:
                samples = one_hot(self.classes[space.name], samples, space.name)
            elif i == 0 and self.embedding is not None:
                samples = self.embedding.coordinates(samples)
            arrays.append(space.grid.stack(samples, space.name))
        if len(set(map(len, arrays))) > 1:
            counts = ", ".join(str(len(samples)) for samples in arrays)
            raise InputError(f"The inputs {self.side.name} differ in their samples: {counts}.")
        seen = [None] * len(spaces) if self.seen is None else each(self.seen)
        found = []
        for i, samples in enumerate(arrays):
            quantity = self._quantity(i, samples.shape[1:], (grids or {}).get(spaces[i].name))
            samples = quantity.checked(samples)
            quantity.check_signs(samples)
            found.append(Given(samples, quantity, spaces[i].grid, seen[i]))
        check_present(self.side, [given.samples for given in found])
        return found

    @property
    def class_spaces(self) -> list[Space[Domain]]:
        """The classes, in their order. They come after all other inputs."""
        return [space for space in self.side.factors if space.name in self.classes]

    @property
    def without_classes(self) -> Side | None:
        """The inputs that `Pairs` held, if there were any."""
        spaces = tuple(space for space in self.side.factors if space.name not in self.classes)
        if len(spaces) == len(self.side.factors):
            return self.side
        return Product(spaces) if len(spaces) > 1 else next(iter(spaces), None)

    def as_many(self, x: Any) -> Any:
        """One input as a set of one."""
        return self.side.give([[value] for value in self.side.take(x)])

    def field(self, x: Any) -> Several[Array]:
        """One input as standardised fields on the training grids: a pure function."""
        fields = []
        for i, (space, value) in enumerate(zip(self.side.factors, self.side.take(x), strict=True)):
            if space.name in self.classes:
                value = _code(self.classes[space.name], value, space.name)
            elif i == 0 and self.embedding is not None:
                value = self.embedding.functionals(value)
            value = as_inexact(value)
            quantity = self._quantity(i, value.shape)
            u = quantity.encode_one(value)
            if space.gaps or space.masked:
                u = quantity.completed(u, fill_gaps(u, quantity.grid))
            fields.append(restrict(u, as_grid(quantity.grid), as_grid(space.grid)))
        return together(fields)

    def _quantity(self, i: int, shape: tuple[int, ...], grid: Domain | None = None) -> Quantity:
        space = self.side.factors[i]
        if shape and shape[1:] == space.shape:
            raise InputError(
                f"Expected one {space.name!r} of shape {space.shape}, but received {shape[0]} of "
                "them. To draw for each of many inputs, use `sample_each`."
            )
        if space.grid == self.nodes and shape != space.shape:
            raise InputError(
                f"Expected {space.name!r} at the model's nodes, with shape {space.shape}, but "
                f"received shape {shape}. `model.region.inputs` moves inputs from other meshes."
            )
        return Quantity(space.holding(shape, grid), each(self.scalings)[i], is_input=True)


def as_grid(domain: Domain) -> Grid:
    """A diffusion model numbers the nodes of a mesh, so its own domains are all grids."""
    assert isinstance(domain, Grid)
    return domain


def fields_of(inputs: list[Given]) -> Several[np.ndarray]:
    """The result of `Inputs.checked` as standardised fields on the training grids."""
    fields = []
    for samples, quantity, trained, _ in inputs:
        u = quantity.fields(samples)[:]
        if quantity.grid != trained:
            move = functools.partial(
                _restricted, grid=as_grid(quantity.grid), onto=as_grid(trained)
            )
            u = in_chunks(move, u, 2**20 // u[0].size)
        fields.append(u)
    return together(fields)


@eqx.filter_jit
def _restricted(fields: Array, grid: Grid, onto: Grid) -> Array:
    return jax.vmap(lambda u: restrict(u, grid, onto))(fields)


def named(classes: Labels | None) -> Mapping[str, Indexed]:
    if classes is None:
        return {}
    return classes if isinstance(classes, Mapping) else {UNNAMED: classes}


def check_kinds(known: Collection[str], given: Collection[str]) -> None:
    """Refuse classes under other names than a model's."""
    if set(given) != set(known):
        names = ", ".join(known) or "none"
        raise InputError(f"The model's kinds of class are: {names}. Give just those as `classes`.")


def one_hot(codebook: Codebook, labels: Indexed, name: str) -> np.ndarray:
    codes = codebook.encode(labels)
    if not (known := codes.any(axis=1)).all():
        raise InputError(
            f"{name!r} has the class {np.ravel(np.asarray(labels))[known.argmin()].item()!r}, but "
            f"the model knows only {', '.join(map(repr, codebook.labels[:20]))}."
        )
    return codes


def _code(codebook: Codebook, label: Any, name: str) -> Array | np.ndarray:
    """A traced label cannot be refused, so an unknown one gives NaN."""
    if not isinstance(label, Tracer):
        return one_hot(codebook, [label], name)[0]
    matches = label == jnp.asarray(codebook.words)
    return jnp.where(matches.any(), matches.astype(float), np.nan)


def with_classes(data: Pairs, codes: Mapping[str, np.ndarray], keep_inputs: bool) -> Pairs:
    """The pairs with one-hot codes as further inputs, or as the only ones."""
    inputs: list[tuple[Space[Domain], Samples]] = data.inputs if keep_inputs else []
    scales = data.scales[: len(inputs)] + [()] * len(codes) + data.scales[len(data.inputs) :]
    for name, code in codes.items():
        if len(code) != len(data):
            raise InputError(f"{name!r} has {len(code)} labels for {len(data)} samples.")
        if name in [space.name for space, _ in inputs]:
            raise InputError(f"{name!r} names both an input and a class; give it only as one.")
        inputs.append((Space(Grid(), code.shape[1], "last", name), code))
    spaces, arrays = zip(*inputs, strict=True)
    domain = Product(spaces) if len(spaces) > 1 else inputs[0][0]
    return data.replace(x=domain.give(arrays), domain=domain, scales=scales, _stated=None)
