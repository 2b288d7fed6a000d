"""A user's data in the form that training needs: complete functions on one grid, and inputs."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from .._errors import InputError
from .._host import in_chunks, parts, require_memory
from .._types import Indexed
from ..spaces import Codebook, Grid, Mesh, Nodes, Pairs, single, together
from ._bochner import joint_embedding
from ._completion import completed
from ._given import Labels, as_grid, check_kinds, named, one_hot, with_classes
from ._model import Diffusion
from ._region import Region, on_meshes
from ._resolutions import is_mixed, on_finest_grid

# Gaps are drawn given this many principal components of each input field.
_COMPONENTS = 16
# Completing functions takes about this many times their own memory.
_COPIES = 6


class Examples(NamedTuple):
    """What a model is trained on. Unless it is `conditional`, the pairs' inputs are not used."""

    pairs: Pairs
    conditional: bool
    classes: dict[str, Codebook]
    region: Region | None

    @classmethod
    def of(
        cls, pairs: Pairs, conditional: bool, classes: Labels | None, trained: Diffusion | None
    ) -> Self:
        """Number the nodes of a mesh and add the classes as inputs, as any `trained` model did."""
        _check_target(pairs)
        region = trained and trained.region
        if on_meshes(pairs):
            if trained is not None and region is None:
                raise InputError("This model was trained on a grid; fit a new one for meshes.")
            region = region or Region.of(pairs)
            pairs, conditional = region.pairs(pairs)
        labels = named(classes)
        if trained is None:
            books = {name: Codebook.of_labels(own) for name, own in labels.items()}
        else:
            check_kinds(trained.classes, labels)
            spaces = trained.inputs.class_spaces if labels else []
            books = {space.name: trained.classes[space.name] for space in spaces}
        if books:
            codes = {name: one_hot(book, labels[name], name) for name, book in books.items()}
            pairs, conditional = with_classes(pairs, codes, keep_inputs=conditional), True
        if trained is not None:
            pairs = _conformed(pairs, trained, conditional)
        return cls(pairs, conditional, books, region)

    @property
    def nodes(self) -> Mesh | None:
        """The mesh that the target lies on, if there is one."""
        if self.region is None or not self.region.codomain.factors[0].mesh:
            return None
        return self.region.nodes


def as_pairs(
    x: Indexed, grid: Grid | str | None, channels: str | None, name: str, **options: Any
) -> Pairs:
    """Pair each function with itself. `x` is an array, or a list at a mix of resolutions."""
    if is_mixed(x):
        x, grid = on_finest_grid(x, grid, channels)
        options["gaps"] = True
    options |= {"input_channels": channels, "target_channels": channels}
    return Pairs(x, x, grid, names=(name, name), outside=False, **options)


def _check_target(data: Pairs) -> None:
    if len(data.targets) > 1 or data.codebook:
        raise InputError(
            f"A generative model's target is one array of numbers, but {data.codomain.name!r} is "
            "not. Give fields of one shape as its channels, and labels as `classes`."
        )
    if data.scales[-1]:
        raise InputError(
            "A generative model is trained on the linear scale; leave out the target's `scale`."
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
                f"A generative model is fine-tuned on its own grids, but {known.name!r} was "
                f"{known} and is now {found}. Interpolate the samples, or fit a new model."
            )
    return data


def without_gaps(
    found: Examples, training: Int[np.ndarray, " training"], key: PRNGKeyArray
) -> tuple[Pairs, Array | None, list[str]]:
    """Pairs with complete targets, a mask of the places that no target has, and notes on both.

    Every statistic that fills the gaps comes from the `training` rows.
    """
    data, space = found.pairs, single(found.pairs.codomain, "A diffusion model")
    if not any(np.isnan(part).any() for part in parts(data.y)):
        return data, None, []
    require_memory(_COPIES * data.y.nbytes, "Completing the functions", "use fewer, with --limit")
    training_pairs = data[training]
    quantity = training_pairs.quantities[1][0]
    fields = np.asarray(quantity.encode(data.y[:]), jnp.result_type(float))
    gaps = np.isnan(fields)
    outside = gaps.all(axis=0)
    share = float(np.mean(gaps[:, ~outside]))
    if space.masked and share:
        raise InputError(
            f"A generative model needs one domain for all samples, but {space.name!r} has NaN "
            "outside a domain that varies. If NaN means not observed, use --gaps --no-outside "
            "(`gaps=True, outside=False` in Python)."
        )
    domain = space.grid
    if found.nodes is not None:
        domain = Nodes(space.grid.size, found.nodes.points.shape[1])
    regressors = np.zeros((len(data), 0))
    if found.conditional:
        regressors = _input_coordinates(data, training_pairs)
    fields = completed(fields, domain, regressors, training, key)
    data = data.replace(y=quantity.decode(fields.astype(data.y.dtype)))
    notes = [f"{share:.0%} of the values were not observed, and were drawn"] if share else []
    if not outside.any():
        return data, None, notes
    notes.append(f"{outside.mean():.0%} of the places are in no function, and are NaN in samples")
    return data, jnp.asarray(outside), notes


def _input_coordinates(data: Pairs, training: Pairs) -> np.ndarray:
    """A few numbers for each sample's inputs, by an embedding that is fitted to `training`."""

    def fields_of(pairs: Pairs) -> list[np.ndarray]:
        inputs = zip(training.quantities[0], pairs.inputs, strict=True)
        return [quantity.fields(samples)[:] for quantity, (_, samples) in inputs]

    grids = [as_grid(space.grid) for space in data.domain.factors]
    embedding = joint_embedding(list(zip(fields_of(training), grids, strict=True)), _COMPONENTS)
    return in_chunks(jax.jit(jax.vmap(embedding.functionals)), together(fields_of(data)), 256)
