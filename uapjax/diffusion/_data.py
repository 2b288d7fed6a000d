"""A user's data as a law is learned from it: complete functions on one grid, and their inputs."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError
from .._host import in_chunks, parts, require_memory
from .._types import Indexed
from ..spaces import Codebook, Grid, Mesh, Nodes, Pairs, single, together
from ._bochner import joint_embedding
from ._completion import completed
from ._given import Labels, as_grid, named, one_hot, with_classes
from ._model import Diffusion
from ._region import Region, on_meshes
from ._resolutions import is_mixed, on_finest_grid

# Gaps are drawn given this many principal components of each input field.
_COMPONENTS = 16
# Completing functions takes about this many times their own memory.
_COPIES = 6


class Examples(NamedTuple):
    """Unless they are `conditional`, the pairs' inputs only stand in."""

    pairs: Pairs
    conditional: bool
    classes: dict[str, Codebook]
    region: Region | None

    @classmethod
    def of(
        cls, pairs: Pairs, conditional: bool, classes: Labels | None, trained: Diffusion | None
    ) -> Self:
        """With the nodes of a mesh numbered, and the classes as inputs; as `trained` has them."""
        _check_target(pairs)
        region = trained and trained.region
        if on_meshes(pairs):
            if trained is not None and region is None:
                raise InputError("This model was learned on a grid, and cannot go on with meshes.")
            region = region or Region.of(pairs)
            pairs, conditional = region.pairs(pairs)
        labels = named(classes)
        if trained is None:
            books = {name: Codebook.of_labels(own) for name, own in labels.items()}
        else:
            books = _same_classes(trained, labels)
        if books:
            codes = {name: one_hot(book, labels[name], name) for name, book in books.items()}
            pairs, conditional = with_classes(pairs, codes, keep_inputs=conditional), True
        if trained is not None:
            pairs = _conformed(pairs, trained, conditional)
        return cls(pairs, conditional, books, region)

    @property
    def nodes(self) -> Mesh | None:
        """The target's, if it lies on a mesh."""
        if self.region is None or not self.region.codomain.factors[0].mesh:
            return None
        return self.region.nodes


def as_pairs(
    x: Indexed, grid: Grid | str | None, channels: str | None, name: str, **options: Any
) -> Pairs:
    """An array of functions, or a list at a mix of resolutions, as pairs of each with itself."""
    if is_mixed(x):
        (x, grid), options = on_finest_grid(x, grid, channels), options | {"gaps": True}
    options |= {"input_channels": channels, "target_channels": channels}
    return Pairs(x, x, grid, names=(name, name), outside=False, **options)


def _check_target(data: Pairs) -> None:
    if len(data.targets) > 1 or data.codebook:
        raise InputError(
            f"The target of a law is one array of numbers, but {data.codomain.name!r} is not. "
            "Fields of one shape can be its channels, and labels its `classes`."
        )
    if data.scales[-1]:
        raise InputError("A law is learned on the linear scale; leave out the target's `scale`.")


def _same_classes(model: Diffusion, labels: Mapping[str, Indexed]) -> dict[str, Codebook]:
    if set(labels) != set(model.classes):
        known = ", ".join(model.classes) or "none"
        raise InputError(f"The model's kinds of class are: {known}. Give just those as `classes`.")
    return (
        {own.name: model.classes[own.name] for own in model.inputs.class_spaces} if labels else {}
    )


def _conformed(data: Pairs, model: Diffusion, conditional: bool) -> Pairs:
    """New samples for a trained model, which keeps its basis and its scalings."""
    if conditional != (model.given_space is not None):
        kind = "an array of functions" if conditional else "`Pairs`"
        raise InputError(f"This model was learned from {kind}, and is fine-tuned on the same.")
    sides = model.given_space or model.space, model.space
    data = data.conformed(*sides)
    for found, known in zip((data.domain, data.codomain), sides, strict=True):
        if found.grid != known.grid:
            raise InputError(
                f"A law is fine-tuned on its own grids, but {known.name!r} was {known} and is now "
                f"{found}. Interpolate the samples, or fit a new model."
            )
    return data


def without_gaps(found: Examples, key: PRNGKeyArray) -> tuple[Pairs, Array | None, list[str]]:
    """Pairs with complete targets, the places that no target has, and what to say of both."""
    data, space = found.pairs, single(found.pairs.codomain, "A diffusion model")
    if not any(np.isnan(part).any() for part in parts(data.y)):
        return data, None, []
    require_memory(_COPIES * data.y.nbytes, "Completing the functions", "use fewer, with --limit")
    quantity = data.quantities[1][0]
    fields = np.asarray(quantity.encode(data.y[:]), jnp.result_type(float))
    outside = (gaps := np.isnan(fields)).all(axis=0)
    share = float(np.mean(gaps[:, ~outside]))
    if space.masked and share:
        raise InputError(
            f"A law needs one domain for all samples, but {space.name!r} has NaN outside a domain "
            "that varies. If NaN means not observed, use --gaps --no-outside (`gaps=True, "
            "outside=False` in Python)."
        )
    domain = (
        space.grid if found.nodes is None else Nodes(space.grid.size, found.nodes.points.shape[1])
    )
    regressors = _coordinates(data) if found.conditional else np.zeros((len(data), 0))
    fields = completed(fields, domain, regressors, key)
    data = data.replace(y=quantity.decode(fields.astype(data.y.dtype)))
    notes = [f"{share:.0%} of the values were not observed, and were drawn"] if share else []
    if not outside.any():
        return data, None, notes
    notes.append(f"{outside.mean():.0%} of the places are in no function, and are NaN in samples")
    return data, jnp.asarray(outside), notes


def _coordinates(data: Pairs) -> np.ndarray:
    grids = [as_grid(space.grid) for space in data.domain.factors]
    fields = [own.fields(x)[:] for own, (_, x) in zip(data.quantities[0], data.inputs, strict=True)]
    embedding = joint_embedding(list(zip(fields, grids, strict=True)), _COMPONENTS)
    return in_chunks(jax.jit(jax.vmap(embedding.functionals)), together(fields), 256)
