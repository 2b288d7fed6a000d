import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_positive
from .._host import in_chunks, mapped, parts
from .._random import host_generator
from ..models import Operator
from ..models._operator import input_fields, standardised, target_fields
from ..models._spectral import shares_domain
from ..spaces import GaussianMeasure, Grid, Pairs
from ..training import Checkpoints, Record, soap
from ..training._loop._budget import Budget, Seconds
from ..training._loop._run import effort
from ..training._loop._train import train
from ..training._pairs._task import build, grid_preset
from ..training._selection._splitting import distinct
from ._denoisers import AbstractDenoiser, BochnerDenoiser, FieldDenoiser
from ._model import Diffusion
from ._modes import Modes
from ._process import HIGHEST, LOWEST, Process

_AVERAGE, _HELD_OUT, _MOST_HELD_OUT, _HEAVY = 0.998, 0.1, 512, 10
# By kind of denoiser: batch size, steps, learning rate, and noisy samples per validation.
_ON_COORDINATES, _ON_FIELDS = (128, 8000, 0.004, 8192), (8, 4000, 0.01, 512)


class Noisy(NamedTuple):
    """A batch: coefficients, any given inputs, and the noise that is added for this step."""

    u: Float[Array, "batch *modes"]
    given: Any
    normal: Any = None
    sigma: Any = None


@dataclasses.dataclass(frozen=True)
class Fit:
    """A trained law, with its denoising loss on held-out samples beside the fitted Gaussian's."""

    model: Diffusion
    validation: float
    baseline: float
    history: list[Record] = dataclasses.field(repr=False)
    seconds: float

    def __str__(self) -> str:
        return (
            f"validation loss {self.validation:.4g}; a Gaussian's, {self.baseline:.4g}\n"
            f"{effort(self.history, self.seconds)}"
        )

    __repr__ = __str__


def fit(
    data: Any,
    model: str | Callable[..., Operator] | None = None,
    *,
    grid: Grid | str = "closed",
    channels: str | None = None,
    name: str = "x",
    noise: GaussianMeasure | None = None,
    seconds: Seconds = None,
    steps: int | None = None,
    key: PRNGKeyArray | None = None,
    optimiser: optax.GradientTransformation | None = None,
    batch_size: int | None = None,
    progress: Callable[[Record], None] | None = None,
    checkpoints: Checkpoints | None = Checkpoints(),  # noqa: B008
    bfloat16: bool = False,
) -> Fit:
    """Learn the law of an array of functions or, from `Pairs`, the law of y given x.

    - `model`: "bochner" (the default for curves), "frechet" for the papers' rank-one neurons,
      "spectral" (the default for fields), or any other network preset of `uapjax.fit`.
    - `grid`, `channels` and `name` describe an array, as for `Pairs`.
    - `noise`: by default fitted to the data; see `Modes`.

    The budget and the rest are as in `uapjax.fit`. The result has averaged weights, from the point
    in training where they did best on a tenth of the samples.
    """
    began, budget = time.monotonic(), Budget.of(steps, seconds)
    keys = jax.random.split(jax.random.key(0) if key is None else key, 4)
    conditional = isinstance(data, Pairs)
    data = distinct(data if conditional else as_pairs(data, grid, channels, name))
    if (
        len(data) < 4
        or data.codomain.mesh
        or data.codebook
        or data.embedding
        or any(np.isnan(part).any() for part in parts(data.y))
    ):
        raise InputError("A law is learned from four or more functions on one grid, without gaps.")
    training, held_out = _split(data, keys[0])
    count = len(held_out := held_out.loaded())
    start = _build(model, training, conditional, noise, keys[1])
    on_fields = isinstance(start.denoiser, FieldDenoiser)
    batch, default_steps, rate, draws = _ON_FIELDS if on_fields else _ON_COORDINATES
    require_positive(batch_size=batch if batch_size is None else batch_size)
    repeated = _encode(start, held_out[np.arange(max(draws, count)) % count])
    fixed, chunk = (
        jax.tree.map(np.asarray, add_noise(start, repeated, keys[2])),
        start.denoiser.chunk(start.modes),
    )

    def validate(model: Diffusion) -> float:
        part = lambda rows: _compiled_losses(model, jax.tree.map(lambda a: a[rows], fixed))
        return float(in_chunks(part, np.arange(len(fixed.u)), chunk).mean())

    trained = train(
        start,
        _encode(start, training),
        objective=losses,
        optimiser=optimiser or soap(rate, weight_decay=0.03),
        validate=validate,
        budget=Budget(default_steps) if budget == Budget() else budget,
        batch_size=batch_size or batch,
        chunk=chunk,
        augment=add_noise,
        average=_AVERAGE,
        key=keys[3],
        progress=progress,
        checkpoints=checkpoints,
        bfloat16=bfloat16,
    )
    trained.warn()
    least = (
        min(record.validation or math.inf for record in trained.history)
        if trained.history
        else math.inf
    )
    baseline = float(jax.jit(lambda batch: _error(start, batch, lambda w: 0).mean())(fixed))
    return Fit(
        trained.model, min(least, baseline), baseline, trained.history, time.monotonic() - began
    )


def as_pairs(x: Any, grid: Grid | str, channels: str | None, name: str) -> Pairs:
    """An array of functions, checked, as pairs of each with itself."""
    return Pairs(x, x, grid, input_channels=channels, target_channels=channels, names=(name, name))


def _split(data: Pairs, key: PRNGKeyArray) -> tuple[Pairs, Pairs]:
    """Training and held-out samples, each repeated in proportion to its weight.

    A function that carries much of the weight is part of the law, and is never held out.
    """
    order = host_generator(key).permutation(len(data))
    order = order[np.argsort(data.weights[order] > _HEAVY, kind="stable")]
    count = min(math.ceil(_HELD_OUT * len(data)), _MOST_HELD_OUT)

    def repeated(part: Pairs) -> Pairs:
        shares = part.weights / part.weights.sum(dtype=float)
        size = min(round(1 / shares.min()), _HEAVY * len(part))
        return part[np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size)]

    return repeated(data[order[count:]]), repeated(data[order[:count]])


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


def _error(model: Diffusion, batch: Noisy, predict: Callable[[Array], Any]) -> Array:
    process = Process.gaussian(model.modes.variances, model.modes.noise)
    angle = process.angle(jnp.expand_dims(batch.sigma, range(1, batch.u.ndim)))
    u, cos, sin = batch.u / jnp.sqrt(process.variances), jnp.cos(angle), jnp.sin(angle)
    error = predict(cos * u + sin * batch.normal) - (cos * batch.normal - sin * u)
    return jnp.sum((process.noise * error**2).reshape(len(u), -1), axis=1) / process.noise.sum()


def _build(model: Any, data: Pairs, conditional: bool, noise: Any, key: PRNGKeyArray) -> Diffusion:
    space, (given_scaling, scaling) = data.codomain, data.scalings
    modes = Modes.of(target_fields(data), space.grid, noise)
    given = (input_fields(data), data.domain.grid) if conditional else None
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
        return Diffusion(denoiser, modes, space, scaling)
    return Diffusion(denoiser, modes, space, scaling, data.domain, given_scaling)


def _encode(model: Diffusion, data: Pairs) -> Noisy:
    fields = standardised(data.y, model.space, model.scaling)
    analyse = jax.jit(jax.vmap(lambda u: model.modes.analyse(u, model.space.grid)))
    given = model.given_space and standardised(data.x, data.domain, model.given_scaling)
    return Noisy(mapped(lambda u: in_chunks(analyse, u, 2**20 // u[0].size), fields), given)
