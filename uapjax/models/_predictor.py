"""An operator on many samples, from the host: checks, chunks, devices, files and float64."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from .._errors import InputError
from .._host import in_chunks, mapped_together, on_devices, platform, require_memory
from .._types import Data
from ..spaces import Domain, Several, Side, Space, each, together
from ..spaces._data._masks import check_present
from ..spaces._data._meshes import stacked
from ..spaces._data._quantity import OVERFLOW, quantities
from ._networks import AbstractNetwork, Domains, Fields
from ._novelty._coverage import coverage_of
from ._novelty._sketch import Sketch
from ._novelty._verdict import Given, Novelty

if TYPE_CHECKING:
    from ._operator import Operator

_Grids = Domain | Mapping[str, object] | None

# Gaps are filled and masks are moved in chunks of this many values.
_CHUNK_VALUES = 2**17
# About the bytes that the layers of a preset take for each point.
_PER_POINT = 900
_USUAL_COUNTS = (1, 64, 512, 4096)


def predict(model: "Operator", x: Any, grid: _Grids, onto: _Grids, extrapolate: bool) -> Any:
    def whole(x: Data) -> Any:
        y = _outputs(model, x, grid, onto)[0]
        return y if model.codebook is None else model.codebook.words[model.codebook.indices(y)]

    x = checked(model, x)
    if not extrapolate:
        novelty(model, x, grid).check().warn()
    return mapped_together(whole, x)


def novelty(model: "Operator", x: Data, grid: _Grids) -> Novelty:
    inputs = _given(model, x, grid)
    for given in inputs:
        given.quantity.check_signs(given.samples)
    if not model.network.known_meshes:
        return Novelty.of(inputs)
    domain, codomain = model.spaces(model.domain.give([u.samples.shape[1:] for u in inputs]), grid)
    fields = [own.fields(u)[:] for u, own, *_ in inputs]
    return Novelty.of(inputs, coverage_of(model.network, fields, domain, codomain.grid))


def descriptors(model: "Operator", x: Data) -> np.ndarray:
    """The inputs' leading coordinates come first, in turn, and then measures of their sizes."""
    given = _given(model, x, None)
    coordinates, sizes = [], [np.zeros((len(given[0].samples), 0))]
    for samples, quantity, trained, seen in given:
        if seen is not None:
            sketch = Sketch.of(samples[:], quantity, trained)
            coordinates += enumerate(seen.coordinates(sketch).T)
            sizes.append(sketch.measures())
    coordinates.sort(key=lambda ranked: ranked[0])
    return np.column_stack([*(column for _, column in coordinates), *sizes]).astype(float)


def _given(model: "Operator", x: Data, grid: _Grids) -> list[Given]:
    arrays = model.domain.take(x)
    domain, shapes = model.domain, [u.shape[1:] for u in arrays]
    if grid is not None or shapes != [space.shape for space in domain.factors]:
        domain = model.spaces(domain.give(shapes), grid)[0]
    inputs = quantities(domain, model.input_scaling, is_input=True)
    seen = [None] * len(arrays) if model.seen is None else each(model.seen)
    return list(map(Given, arrays, inputs, each(model.domain.grid), seen))


def checked(model: "Operator", x: Any) -> Any:
    x = x if model.embedding is None else model.embedding.coordinates(x)
    given = stacked(model.domain.factors, model.domain.take(x))
    arrays = [own.checked(u) for own, u in zip(model.quantities()[0], given, strict=True)]
    if len(set(map(len, arrays))) > 1:
        counts = ", ".join(str(len(samples)) for samples in arrays)
        raise InputError(f"The inputs {model.domain.name} differ in their samples: {counts}.")
    check_present(model.domain, arrays)
    return model.domain.give(arrays)


def outputs(model: "Operator", x: Data, grid: _Grids, onto: _Grids) -> Any:
    return mapped_together(lambda part: _outputs(model, part, grid, onto)[0], x)


def _outputs(model: "Operator", x: Data, grid: _Grids, onto: _Grids) -> tuple[Any, Side]:
    arrays = model.domain.take(x)
    if not all(isinstance(w, Domain | None) for w in _values(onto)):
        raise InputError("`predict` takes a grid as `onto`; for points, use `model(x, onto=...)`.")
    domain, codomain = model.spaces(model.domain.give([u.shape[1:] for u in arrays]), grid, onto)
    inputs, targets = model.quantities(domain, codomain)
    for space in codomain.factors:
        space.check_output_size(len(arrays[0]))
    encoded = [own.encode_checked(u) for own, u in zip(inputs, arrays, strict=True)]
    chunk, fields = _CHUNK_VALUES // sum(u[0].size for u in encoded), encoded
    if any(_incomplete(own.space, u) for own, u in zip(inputs, encoded, strict=True)):
        fields = in_chunks(lambda part: _completed(model, part, domain), encoded, chunk)
    v, results = each(run(model, together(fields), domain.grid, codomain.grid)), []
    for i, (space, scaling) in enumerate((own.space, own.scaling) for own in targets):
        with np.errstate(over="ignore", invalid="ignore"):
            y = scaling.decode(v[i].astype(scaling.dtype))
        if not np.isfinite(y[_existing(space, domain, encoded)]).all():
            raise InputError(OVERFLOW)
        if space.masked:
            outside = lambda part, i=i, grid=space.grid: _outside(model, i, part, domain, grid)
            y[in_chunks(outside, encoded, chunk)] = np.nan
        results.append(space.from_field(y))
    return codomain.give(results), codomain


def _existing(space: Space[Domain], domain: Side, encoded: list[np.ndarray]) -> Any:
    """An index of the points of an output that are not padding."""
    if not space.mesh:
        return ...
    return space.grid.present(encoded[each(domain.grid).index(space.grid)])


def _values(option: object) -> list:
    return list(option.values()) if isinstance(option, Mapping) else [option]


def _incomplete(space: Space[Domain], fields: np.ndarray) -> bool:
    """A mesh network reads NaN by itself, and so meshes of a new size need not compile anew."""
    return space.masked or (not space.mesh and bool(np.isnan(fields).any()))


def run(
    model: "Operator", fields: Several[np.ndarray], grid: Domains, onto: Domains
) -> Several[np.ndarray]:
    network, least = model.network, _rounded_count(len(each(fields)[0]))
    if network.cancels and platform() != "tpu":
        with jax.enable_x64():
            chunk = min(model.chunk(grid), model.chunk(onto))
            return on_devices(_batch_in_float64, fields, chunk, network, grid, onto, least=least)
    inner, outer = _rounded_up(grid, model.domain), _rounded_up(onto, model.codomain)
    padded = together([_padded(u, own) for u, own in zip(each(fields), each(inner), strict=True)])
    size = _PER_POINT * network.points(inner)
    if platform() == "cpu":
        require_memory(size, "The network's layers", "give inputs of a lower resolution")
    chunk = min(model.chunk(inner), model.chunk(outer))
    v = each(
        on_devices(_batch, padded, chunk, network, inner, outer, least=least, sample_bytes=size)
    )
    return together([u[:, *map(slice, own.shape)] for u, own in zip(v, each(onto), strict=True)])


def _rounded_count(count: int) -> int:
    """A count for which a program may well be compiled already, as that of validation is.

    Padding wastes less than one chunk, which takes far less time than compiling does.
    """
    return next((size for size in _USUAL_COUNTS if size >= count), count)


def _rounded_up(domains: Domains, trained: Side) -> Domains:
    pairs = zip(each(domains), each(trained.grid), strict=True)
    return together([domain.rounded_up(known) for domain, known in pairs])


def _padded(fields: np.ndarray, domain: Domain) -> np.ndarray:
    widths = [(0, new - old) for new, old in zip(domain.shape, fields.shape[1:-1], strict=True)]
    if not np.any(widths):
        return fields
    return np.pad(fields, [(0, 0), *widths, (0, 0)], constant_values=np.nan)


def bands(model: "Operator", x: Any, coverage: float, extrapolate: bool) -> tuple[Any, Any]:
    if model.bands is None:
        raise InputError(
            "This model has no error bands. Fit with --calibration (`calibration=` in Python), "
            "or pass held-out pairs to `ux.training.calibrate`."
        )
    calibrations, x = each(model.bands), checked(model, x)
    found = novelty(model, x, None).check(extrapolate)
    if not extrapolate:
        found.warn(bands=True)
    trained = {own.name: own.grid for own in model.codomain.factors if not own.mesh}

    def whole(given: tuple[Any, np.ndarray]) -> tuple[Any, Any]:
        x, unusual = given
        described = descriptors(model, x)
        y, codomain = _outputs(model, x, None, trained)
        lower, upper = [], []
        targets = model.quantities(None, codomain)[1], codomain.take(y), calibrations
        for quantity, u, calibration in zip(*targets, strict=True):
            field = quantity.space.to_field(u)
            width = calibration.half_widths(coverage, field, quantity, described)
            width[unusual] = np.inf
            lower.append(quantity.space.from_field(field - width))
            upper.append(quantity.space.from_field(field + width))
        return codomain.give(lower), codomain.give(upper)

    return mapped_together(whole, (x, found.unusual))


@eqx.filter_jit
def _completed(model: "Operator", encoded: list[Array], domain: Side) -> list[Array]:
    return jax.vmap(lambda sample: model.completed(sample, domain))(encoded)


@eqx.filter_jit
def _outside(
    model: "Operator", target: int, encoded: list[Array], domain: Side, onto: Domain
) -> Array:
    return jax.vmap(lambda sample: model.outside_of(target, sample, domain, onto))(encoded)  # pyright: ignore


def _batch(u: Fields, network: AbstractNetwork, grid: Domains, onto: Domains) -> Fields:
    return network.batch(u, grid, onto)


def _batch_in_float64(u: Fields, network: AbstractNetwork, grid: Domains, onto: Domains) -> Fields:
    v = network.batch(jax.tree.map(lambda a: a.astype(float), u), grid, onto)
    return jax.tree.map(lambda a: a.astype(each(u)[0].dtype), v)
