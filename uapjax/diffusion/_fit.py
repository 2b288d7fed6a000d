import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_kind
from .._host import in_chunks, mapped, rows_of, spread
from .._random import host_generator
from .._types import Indexed, Numbers
from ..models import Operator, Seen, build, grid_preset, shares_domain
from ..spaces import Fill, GaussianMeasure, Grid, Mesh, Pairs, Quantity, single, together
from ..spaces._data._quantity import quantities
from ..training import Fit, Options, Task, as_read, distinct, grouped, resumed, soap, split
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
# The share of the samples that is held out, up to a count.
_HELD_OUT, _MOST_HELD_OUT = 0.1, 512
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
    """Learn the law of an array of functions or, from `Pairs`, the law of y given x.

    - `model`: "bochner" (the default for curves), "frechet" for the papers' rank-one neurons,
      "spectral" (the default for fields), or any other network preset of `uapjax.fit`; or a
      trained `Diffusion`, to fine-tune.
    - `data` may also be a list of functions at a mix of resolutions, or pairs on meshes. Those
      whose only input is a fixed mesh give a law that needs no input.
    - `grid`, `channels`, `name`, `groups`, `fill` and `gaps` describe an array, as for `Pairs`. Of
      groups, only neighbouring frames are found unasked: a tight cluster may be a mode of the law.
    - `classes`: a label for each sample, or a dictionary of such, to condition on as well.
    - `noise`: by default fitted to the data; see `Modes`.
    - `options`: `seconds`, `steps`, `key` and the other `training.Options`.

    The denoiser has averaged weights, from the point in training where they did best on a tenth of
    the samples. The result's `validation` is their denoising loss there, and its `baseline` that of
    the fitted Gaussian. The end of a budget of 1000 steps or 20 seconds or more goes to learning
    to sample in few evaluations.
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
    elif groups is None and fill is None and gaps is None:
        pairs = data
    else:
        raise InputError("Give `groups`, `fill` and `gaps` to the `Pairs` themselves.")
    found = Examples.of(pairs, isinstance(data, Pairs), classes, trained)

    def learn(options: Options) -> Fit[Diffusion, float]:
        return _fit(found._replace(pairs=as_read(found.pairs, options)), model, noise, options)

    return resumed(learn, settings)


def _fit(
    found: Examples, model: object, noise: GaussianMeasure | None, options: Options
) -> Fit[Diffusion, float]:
    keys, as_given = options.keys(4), distinct(found.pairs)
    if len(as_given) < 4:
        raise InputError("A law is learned from four or more functions.")
    data, notes = grouped(as_given, repeats=False)
    data, outside, said = without_gaps(found._replace(pairs=data), jax.random.fold_in(keys[0], 1))
    training, held_out = _split(data, keys[0])
    count = len(held_out := held_out.loaded(_HEAVY * _MOST_HELD_OUT))
    if isinstance(model, Diffusion):
        fields = Quantity(model.space, model.scaling, is_input=False).fields(training.loaded().y)
        modes = model.modes.adapted(fields[:])
        start = dataclasses.replace(
            model, modes=modes, outside=outside, jumps=None, evaluations=MANY
        )
    else:
        own = found.conditional, noise, keys[1], found.nodes, options.version
        start = _build(model, training, *own)
        start = dataclasses.replace(
            start, classes=found.classes, region=found.region, outside=outside
        )
    defaults = _defaults(start, len(training), options.version)
    repeated = _encode(start, held_out[np.arange(max(defaults.draws, count)) % count])
    fixed = jax.tree.map(np.asarray, add_noise(start, repeated, keys[2]))
    chunk, samples = start.denoiser.chunk(start.modes), _encode(start, training)

    def validate(model: Diffusion) -> float:
        return float(in_chunks(lambda part: compiled_losses(model, part), fixed, chunk).mean())

    task = Task(
        start,
        samples,
        losses,
        validate,
        float(jax.jit(lambda batch: gaussian_losses(start, batch).mean())(fixed)),
        baseline_name="a Gaussian",
        optimiser=soap(defaults.rate, weight_decay=0.03),
        batch_size=defaults.batch_size,
        steps=defaults.steps,
        chunk=chunk,
        augment=add_noise,
        average=_AVERAGE,
        data=as_given,
        if_poor=None,
    )
    size = sum(u[0].size for u in jax.tree.leaves(fixed.given)) or 1
    some = host_generator(keys[2]).permutation(spread(len(training), _MOST_GIVEN // size + 1))
    given = rows_of(samples.given, some), fixed.given
    key = jax.random.fold_in(keys[3], 2**31 - 1)
    result = train_and_distil(task, options.with_key(keys[3]), given, key)
    fitted = _having_seen(result.model, data) if found.conditional else result.model
    notes = [*notes, *said, f"a sample takes {fitted.evaluations} evaluations by default"]
    return dataclasses.replace(result, model=fitted, measure="validation loss", notes=notes)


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


def _split(data: Pairs, key: PRNGKeyArray) -> tuple[Pairs, Pairs]:
    """Training and held-out samples, each repeated in proportion to its weight.

    A function that carries much of the weight is part of the law, and is never held out.
    """
    share = min(math.ceil(_HELD_OUT * len(data)), _MOST_HELD_OUT) / len(data)
    training, held_out = split(data, share, host_generator(key), last=data.weights > _HEAVY)

    def repeated(part: Pairs) -> Pairs:
        shares = part.weights / part.weights.sum(dtype=float)
        size = min(round(1 / shares.min()), _HEAVY * len(part))
        return part[np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size)]

    return repeated(training), repeated(held_out)


def _build(
    model: object,
    data: Pairs,
    conditional: bool,
    noise: GaussianMeasure | None,
    key: PRNGKeyArray,
    nodes: Mesh | None = None,
    version: int = 2,
) -> Diffusion:
    """`version` is the format of the checkpoint that the run goes on from, if it does."""
    space = single(data.codomain, "A diffusion model")
    if nodes is not None and (noise is not None or model not in (None, "bochner", "frechet")):
        raise InputError("A law on a mesh takes the model 'bochner' or 'frechet', and no `noise`.")
    modes, given = Modes.of(data.target_fields()[0], space.grid, noise, nodes), []
    if conditional:
        grids = [as_grid(own.grid) for own in data.domain.factors]
        given = list(zip(data.input_fields(), grids, strict=True))
    on_fields = space.grid.ndim > 1 and (version > 1 or shares_domain(data))
    model = model or ("spectral" if on_fields else "bochner")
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
