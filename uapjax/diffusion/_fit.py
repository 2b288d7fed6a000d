import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_kind
from .._host import in_chunks, mapped, parts, rows_of, spread, subset
from .._random import host_generator
from .._types import Indexed, Numbers
from ..models import Operator, Seen, build, grid_preset, shares_domain
from ..spaces import Fill, GaussianMeasure, Grid, Mesh, Pairs, Quantity, Side, single, together
from ..spaces._data._quantity import quantities
from ..training import (
    Fit,
    Options,
    Task,
    as_read,
    distinct,
    grouped,
    resumed,
    soap,
    split_rows,
    tuning_soap,
)
from ._bochner import BochnerDenoiser
from ._data import Examples, as_pairs, without_gaps
from ._denoisers import AbstractDenoiser
from ._field import FieldDenoiser
from ._given import Labels, as_grid
from ._model import Diffusion
from ._modes import Modes
from ._objective import Noisy, add_noise, compiled_losses, gaussian_losses, losses
from ._phases import train_and_distil
from ._samplers import MANY

# The decay of the moving average of the parameters.
_AVERAGE = 0.998
# This share of the samples is held out, up to this count.
_HELD_OUT = 0.1
_MOST_HELD_OUT = 512
# A sample with this many times the mean weight is never held out.
_HEAVY = 10
# The jumps are learned for inputs that have at most this many values in all.
_MOST_GIVEN = 2**24


class _Defaults(NamedTuple):
    batch_size: int
    steps: int
    rate: float
    draws: int
    """How many noisy samples each validation takes."""


_DECAY = 0.03
_ON_COORDINATES = _Defaults(batch_size=128, steps=8000, rate=0.004, draws=8192)
# On coordinates the optimiser costs more than the gradient, so many samples get twice the batch.
_MANY_SAMPLES = 3000
_ON_MANY_COORDINATES = _ON_COORDINATES._replace(batch_size=256, steps=6000)
_ON_FIELDS = _Defaults(batch_size=8, steps=4000, rate=0.01, draws=512)


def fit(
    data: Pairs | Indexed,
    model: str | Callable[..., Operator] | Diffusion | None = None,
    *,
    grid: Grid | str | None = None,
    channels: str | None = None,
    name: str = "x",
    groups: Numbers | None = None,
    fill: Fill = None,
    gaps: bool | None = None,
    classes: Labels | None = None,
    noise: GaussianMeasure | None = None,
    **options: Any,
) -> Fit[Diffusion, float]:
    """Learn the distribution of an array of functions or, from `Pairs`, that of y given x.

    - `data` may also be a list of functions at a mix of resolutions, or pairs on meshes. If the
      only input of such pairs is a fixed mesh, the model needs no input.
    - `model`: "bochner" (the default for curves), "frechet" for the papers' rank-one neurons,
      "spectral" (the default for fields), or any other network preset of `uapjax.fit`. A trained
      `Diffusion` is fine-tuned.
    - `grid`, `channels`, `name`, `groups`, `fill` and `gaps` describe an array, as for `Pairs`.
      Without `groups`, only neighbouring frames are grouped. Near-duplicates are not, since a tight
      cluster may be a mode of the distribution.
    - `classes`: a label for each sample, or a dictionary of such labels, to condition on as well.
    - `noise`: the Gaussian measure of the noise. By default it is fitted to the data; see `Modes`.
    - `options`: `seconds`, `steps`, `key` and the other `training.Options`.

    10% of the samples, and at most 512, are held out. The denoiser has the moving average of the
    weights from the point in training where it did best on those. The result's `validation` is its
    denoising loss there, and `baseline` is the loss of the fitted Gaussian. With a budget of at
    least 1,000 steps or 20 seconds, the last part goes to learning to sample in few evaluations.
    """
    settings = Options.of(options)
    require_kind("noise", noise, GaussianMeasure | None, "a `GaussianMeasure`")
    if not isinstance(model, str | Diffusion | None):
        model = grid_preset(model, "bochner")
    trained = model if isinstance(model, Diffusion) else None
    if trained is not None and noise is not None:
        raise InputError("A trained model keeps its own noise; leave out `noise`.")
    if not isinstance(data, Pairs):
        pairs = as_pairs(data, grid, channels, name, groups=groups, fill=fill, gaps=gaps)
    elif all(option is None for option in (grid, channels, groups, fill, gaps)):
        pairs = data
    else:
        raise InputError(
            "Give `groups`, `fill` and `gaps` to the `Pairs` themselves, and so too the grid and "
            "the channels."
        )
    found = Examples.of(pairs, isinstance(data, Pairs), classes, trained)

    def learn(options: Options) -> Fit[Diffusion, float]:
        return _fit(found._replace(pairs=as_read(found.pairs, options)), model, noise, options)

    return resumed(learn, settings)


def _fit(
    found: Examples, model: object, noise: GaussianMeasure | None, options: Options
) -> Fit[Diffusion, float]:
    split_key, model_key, noise_key, training_key = options.keys(4)
    as_given = distinct(found.pairs)
    if len(as_given) < 4:
        raise InputError("A generative model needs four or more functions to learn from.")
    data, notes = grouped(as_given, repeats=False)
    training_rows, held_out_rows = _split(data, split_key)
    gaps_key = jax.random.fold_in(split_key, 1)
    data, outside, gap_notes = without_gaps(found._replace(pairs=data), training_rows, gaps_key)
    training = _repeated_by_weight(data[training_rows])
    held_out = _repeated_by_weight(data[held_out_rows]).loaded(_HEAVY * _MOST_HELD_OUT)
    if isinstance(model, Diffusion):
        start = _adapted(model, training)
    else:
        start = _build(
            model, training, found.conditional, noise, model_key, found.nodes, options.version
        )
        start = dataclasses.replace(start, classes=found.classes, region=found.region)
    start = dataclasses.replace(start, outside=outside)
    defaults = _defaults(start, len(training), options.version)
    in_turn = np.arange(max(defaults.draws, len(held_out))) % len(held_out)
    fixed = jax.tree.map(np.asarray, add_noise(start, _encode(start, held_out[in_turn]), noise_key))
    chunk, samples = start.denoiser.chunk(start.modes), _encode(start, training)

    def validate(model: Diffusion) -> float:
        return float(in_chunks(lambda part: compiled_losses(model, part), fixed, chunk).mean())

    blocks = isinstance(start.denoiser, FieldDenoiser)
    optimiser = soap(defaults.rate, _DECAY, blocks)
    if isinstance(model, Diffusion) and options.version > 1:
        optimiser = tuning_soap(defaults.rate, len(training), blocks)
    task = Task(
        start,
        samples,
        losses,
        validate,
        float(jax.jit(lambda batch: gaussian_losses(start, batch).mean())(fixed)),
        baseline_name="a Gaussian",
        optimiser=optimiser,
        batch_size=defaults.batch_size,
        steps=defaults.steps,
        chunk=chunk,
        augment=add_noise,
        average=_AVERAGE,
        data=as_given,
        if_poor=None,
    )
    size = sum(u[0].size for u in jax.tree.leaves(fixed.given)) or 1
    some = host_generator(noise_key).permutation(spread(len(training), _MOST_GIVEN // size + 1))
    given = rows_of(samples.given, some), fixed.given
    distilling_key = jax.random.fold_in(training_key, 2**31 - 1)
    result = train_and_distil(task, options.with_key(training_key), given, distilling_key)
    fitted = _having_seen(result.model, data) if found.conditional else result.model
    notes = [
        *notes,
        *gap_notes,
        f"network evaluations for a sample, by default: {fitted.evaluations}",
    ]
    return dataclasses.replace(result, model=fitted, measure="validation loss", notes=notes)


def default_denoiser(side: Side) -> str:
    """The name of the network that `fit` uses for functions of this space, unless given another."""
    return "spectral" if len(side.factors[0].grid.axes) > 1 else "bochner"


def _adapted(model: Diffusion, training: Pairs) -> Diffusion:
    """A trained model, ready to be fine-tuned. It will need new jumps."""
    fields = Quantity(model.space, model.scaling, is_input=False).fields(training.loaded().y)
    modes = model.modes.adapted(fields[:])
    return dataclasses.replace(model, modes=modes, jumps=None, evaluations=MANY)


def _defaults(model: Diffusion, samples: int, version: int) -> _Defaults:
    if isinstance(model.denoiser, FieldDenoiser):
        return _ON_FIELDS
    return _ON_MANY_COORDINATES if samples >= _MANY_SAMPLES and version > 1 else _ON_COORDINATES


def _having_seen(model: Diffusion, data: Pairs) -> Diffusion:
    """A class that training had is never unusual, however rare."""
    seen = [
        None if space.name in model.classes else Seen.of(samples, quantity, quantity.grid)
        for quantity, (space, samples) in zip(_given(model), data.loaded().inputs, strict=True)
    ]
    return dataclasses.replace(model, seen=together(seen))


def _split(data: Pairs, key: PRNGKeyArray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and those to hold out.

    A function that carries much of the weight is part of the distribution, and is never held out.
    Groups stay whole, unless training would then lose the only values at some places.
    """
    count = min(math.ceil(_HELD_OUT * len(data)), _MOST_HELD_OUT)
    split = lambda groups: split_rows(groups, count, host_generator(key), data.weights > _HEAVY)
    if data.groups is not None:
        training, held_out = split(data.groups)
        if not _observes_more(data, held_out, training):
            return training, held_out
    return split(np.arange(len(data)))


def _observes_more(data: Pairs, rows: np.ndarray, others: np.ndarray) -> bool:
    """Whether these functions have values at places where none of the others has one."""
    if not data.codomain.factors[0].gaps:
        return False

    def observed(rows: np.ndarray) -> np.ndarray:
        pieces = parts(subset(data.y, np.sort(rows)))
        return np.any([~np.isnan(piece).all(axis=0) for piece in pieces], axis=0)

    return bool(np.any(observed(rows) & ~observed(others)))


def _repeated_by_weight(data: Pairs) -> Pairs:
    shares = data.weights / data.weights.sum(dtype=float)
    size = min(round(1 / shares.min()), _HEAVY * len(data))
    return data[np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size)]


def _build(
    model: object,
    data: Pairs,
    conditional: bool,
    noise: GaussianMeasure | None,
    key: PRNGKeyArray,
    nodes: Mesh | None = None,
    version: int = Options.version,
) -> Diffusion:
    """`version` is the format of the checkpoint that the run goes on from, if it does."""
    space = single(data.codomain, "A diffusion model")
    if nodes is not None and (noise is not None or model not in (None, "bochner", "frechet")):
        raise InputError(
            "A generative model on a mesh takes the model 'bochner' or 'frechet', and no `noise`."
        )
    modes, given = Modes.of(data.target_fields()[0], space.grid, noise, nodes), []
    if conditional:
        grids = [as_grid(own.grid) for own in data.domain.factors]
        given = list(zip(data.input_fields(), grids, strict=True))
    if not model:  # format 1 had a network on fields only for inputs on the same box
        model = default_denoiser(space) if version > 1 or shares_domain(data) else "bochner"
    denoiser: AbstractDenoiser
    if model in ("bochner", "frechet"):
        make = BochnerDenoiser.random if version > 1 else BochnerDenoiser.of_slopes
        denoiser = make(modes, given, key=key, neurons=model == "frechet")
    else:
        preset = grid_preset(model, "bochner")
        if not space.grid.ndim:
            raise InputError(
                f"This denoiser needs a field, but {space.name!r} is {space}; use 'bochner'."
            )
        denoiser = FieldDenoiser.of(lambda pairs: build(preset, pairs, key), modes, given, key=key)
    scalings = data.scalings[0], data.quantities[1][0].scaling
    if not conditional:
        return Diffusion(denoiser, modes, space, scalings[1])
    return Diffusion(
        denoiser, modes, space, scalings[1], data.domain, scalings[0], embedding=data.embedding
    )


def _given(model: Diffusion) -> list[Quantity]:
    return quantities(model.inputs.side, model.inputs.scalings, is_input=True)


def _encode(model: Diffusion, data: Pairs) -> Noisy:
    fields = Quantity(model.space, model.scaling, is_input=False).fields(data.y)
    analyse = jax.jit(jax.vmap(lambda u: model.modes.analyse(u, model.space.grid)))
    u = mapped(lambda u: in_chunks(analyse, u, 2**20 // u[0].size), fields)
    if model.given_space is None:
        return Noisy(u, None)
    inputs = zip(_given(model), data.inputs, strict=True)
    return Noisy(u, together([quantity.fields(samples) for quantity, (_, samples) in inputs]))
