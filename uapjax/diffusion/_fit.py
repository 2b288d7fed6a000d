import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_kind
from .._host import in_chunks, mapped, parts
from .._random import host_generator
from .._types import Indexed, Numbers
from ..models import Operator, Seen, build, grid_preset, shares_domain
from ..spaces import Fill, GaussianMeasure, Grid, Pairs, Quantity, single
from ..training import Fit, Options, Task, as_read, distinct, grouped, resumed, soap, split, train
from ._denoisers import AbstractDenoiser, BochnerDenoiser, FieldDenoiser
from ._model import Diffusion
from ._modes import Modes
from ._process import HIGHEST, LOWEST, Process

# The decay of the moving average of the parameters.
_AVERAGE = 0.998
# The share of the samples that is held out, up to a count.
_HELD_OUT, _MOST_HELD_OUT = 0.1, 512
# A sample with this many times the mean weight is never held out.
_HEAVY = 10


class _Defaults(NamedTuple):
    batch_size: int
    steps: int
    rate: float
    draws: int
    """How many noisy samples each validation takes."""


_ON_COORDINATES = _Defaults(batch_size=128, steps=8000, rate=0.004, draws=8192)
_ON_FIELDS = _Defaults(batch_size=8, steps=4000, rate=0.01, draws=512)


class Noisy(NamedTuple):
    """A batch: coefficients, any given inputs, and the noise that is added for this step."""

    u: Float[Array, "batch *modes"]
    given: Any
    normal: Any = None
    sigma: Any = None


def fit(
    data: Pairs | Indexed,
    model: str | Callable[..., Operator] | None = None,
    *,
    grid: Grid | str | None = None,
    channels: str | None = None,
    name: str = "x",
    groups: Numbers | None = None,
    fill: Fill = None,
    noise: GaussianMeasure | None = None,
    **options: Any,
) -> Fit[Diffusion, float]:
    """Learn the law of an array of functions or, from `Pairs`, the law of y given x.

    - `model`: "bochner" (the default for curves), "frechet" for the papers' rank-one neurons,
      "spectral" (the default for fields), or any other network preset of `uapjax.fit`.
    - `grid`, `channels`, `name`, `groups` and `fill` describe an array, as for `Pairs`. Of
      groups, only neighbouring frames are found unasked: a tight cluster may be a mode of the law.
    - `noise`: by default fitted to the data; see `Modes`.
    - `options`: `seconds`, `steps`, `key` and the other `training.Options`.

    The result has averaged weights, from the point in training where they did best on a tenth of
    the samples. Its `baseline` is the denoising loss of the fitted Gaussian.
    """
    settings, conditional = Options.of(options), isinstance(data, Pairs)
    require_kind("noise", noise, GaussianMeasure | None, "a `GaussianMeasure`")
    if not isinstance(model, str | None):
        model = grid_preset(model, "bochner")
    if conditional and (groups is not None or fill is not None):
        raise InputError("Give `groups` and `fill` to the `Pairs` themselves.")
    if isinstance(data, Pairs):
        pairs = data
    else:
        pairs = as_pairs(data, grid, channels, name, groups=groups, fill=fill)
    learn = lambda options: _fit(as_read(pairs, options), model, conditional, noise, options)
    return resumed(learn, settings)


def _fit(
    data: Pairs, model: object, conditional: bool, noise: GaussianMeasure | None, options: Options
) -> Fit[Diffusion, float]:
    keys, data = options.keys(4), distinct(data)
    _check(data)
    data, notes = grouped(data, repeats=False)
    training, held_out = _split(data, keys[0])
    count = len(held_out := held_out.loaded(_HEAVY * _MOST_HELD_OUT))
    start = _build(model, training, conditional, noise, keys[1])
    defaults = _ON_FIELDS if isinstance(start.denoiser, FieldDenoiser) else _ON_COORDINATES
    repeated = _encode(start, held_out[np.arange(max(defaults.draws, count)) % count])
    fixed = jax.tree.map(np.asarray, add_noise(start, repeated, keys[2]))
    chunk = start.denoiser.chunk(start.modes)

    def validate(model: Diffusion) -> float:
        return float(in_chunks(lambda part: _compiled_losses(model, part), fixed, chunk).mean())

    task = Task(
        start,
        _encode(start, training),
        losses,
        validate,
        float(jax.jit(lambda batch: _error(start, batch, lambda w: 0).mean())(fixed)),
        baseline_name="a Gaussian",
        optimiser=soap(defaults.rate, weight_decay=0.03),
        batch_size=defaults.batch_size,
        steps=defaults.steps,
        chunk=chunk,
        augment=add_noise,
        average=_AVERAGE,
        data=data,
        if_poor=None,
    )
    result = train(task, options.with_key(keys[3]))
    fitted = result.model
    if (given := fitted.given) is not None:
        fitted = dataclasses.replace(fitted, seen=Seen.of(data.loaded().x, given, given.grid))
    return dataclasses.replace(result, model=fitted, measure="validation loss", notes=notes)


def _check(data: Pairs) -> None:
    for side in (data.domain, data.codomain):
        single(side, "A diffusion model")
    coded = data.codebook or data.embedding
    if len(data) < 4 or coded or any(np.isnan(part).any() for part in parts(data.y)):
        raise InputError("A law is learned from four or more functions on one grid, without gaps.")
    if data.scales[1]:
        raise InputError("A law is learned on the linear scale; leave out the target's `scale`.")


def as_pairs(
    x: Indexed, grid: Grid | str | None, channels: str | None, name: str, **options: Any
) -> Pairs:
    """An array of functions, checked, as pairs of each with itself."""
    options |= {"input_channels": channels, "target_channels": channels}
    return Pairs(x, x, grid, names=(name, name), **options)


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


def add_noise(model: Diffusion, batch: Noisy, key: PRNGKeyArray) -> Noisy:
    """Levels are log-normal, most of them where the leading modes are decided."""
    keys = jax.random.split(key)
    sigma = jnp.exp(1.8 * jax.random.normal(keys[0], (len(batch.u),)) - 0.9)
    normal = jax.random.normal(keys[1], batch.u.shape)
    return batch._replace(normal=normal, sigma=jnp.clip(sigma, LOWEST, HIGHEST))


def losses(model: Diffusion, batch: Noisy) -> Float[Array, " batch"]:
    """The denoising loss, with modes weighed by c: an L² norm, which is finite on every grid."""
    return _error(model, batch, lambda w: model.denoiser(w, batch.sigma, batch.given, model.modes))


_compiled_losses = eqx.filter_jit(losses)


def _error(model: Diffusion, batch: Noisy, predict: Callable[[Array], Array | int]) -> Array:
    process = Process.gaussian(model.modes.variances, model.modes.noise)
    angle = process.angle(jnp.expand_dims(batch.sigma, range(1, batch.u.ndim)))
    u, cos, sin = batch.u / jnp.sqrt(process.variances), jnp.cos(angle), jnp.sin(angle)
    error = predict(cos * u + sin * batch.normal) - (cos * batch.normal - sin * u)
    return jnp.sum((process.noise * error**2).reshape(len(u), -1), axis=1) / process.noise.sum()


def _build(
    model: object, data: Pairs, conditional: bool, noise: GaussianMeasure | None, key: PRNGKeyArray
) -> Diffusion:
    (x,), (y,) = data.quantities
    domain, space = (single(side, "A diffusion model") for side in (x.space, y.space))
    modes = Modes.of(data.target_fields()[0], space.grid, noise)
    given = (data.input_fields()[0], domain.grid) if conditional else None
    on_fields = space.grid.ndim > 1 and shares_domain(data)
    model = model or ("spectral" if on_fields else "bochner")
    denoiser: AbstractDenoiser
    if model in ("bochner", "frechet"):
        denoiser = BochnerDenoiser.random(modes, given, key=key, neurons=model == "frechet")
    else:
        preset = grid_preset(model, "bochner")
        if not shares_domain(data):
            raise InputError("This denoiser needs inputs and targets on one domain; use 'bochner'.")
        denoiser = FieldDenoiser.of(lambda pairs: build(preset, pairs, key), modes, given, key=key)
    if not conditional:
        return Diffusion(denoiser, modes, space, y.scaling)
    return Diffusion(denoiser, modes, space, y.scaling, domain, x.scaling)


def _encode(model: Diffusion, data: Pairs) -> Noisy:
    fields = Quantity(model.space, model.scaling, is_input=False).fields(data.y)
    analyse = jax.jit(jax.vmap(lambda u: model.modes.analyse(u, model.space.grid)))
    given = model.given and model.given.fields(data.x)
    return Noisy(mapped(lambda u: in_chunks(analyse, u, 2**20 // u[0].size), fields), given)
