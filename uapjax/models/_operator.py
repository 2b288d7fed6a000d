from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array

from .._errors import InputError
from .._frozen import split_parameters
from .._host import as_floats, check_finite, in_chunks, mapped, on_devices, padded
from ..embeddings import AbstractEmbedding
from ..embeddings._fields import filled
from ..spaces import Axis, Codebook, Grid, Pairs, Scaling, Space, Stored, Where, fill_gaps
from ..spaces._transform import as_float
from ._bands import Bands
from ._networks import AbstractNetwork
from ._prior import Prior

_MOST_OUTPUTS = 2**32


class Operator(eqx.Module):
    """A network with the spaces and the normalisation of its data: all that prediction needs.

    Call it on one sample, in the data's own layout and units, at any resolution. It is a pytree,
    so `jax.jit`, `jax.vmap` and `jax.grad` apply.
    """

    network: AbstractNetwork
    domain: Space
    codomain: Space
    input_scaling: Scaling
    target_scaling: Scaling
    embedding: AbstractEmbedding | None = None
    codebook: Codebook | None = None
    prior: Prior | None = None
    bands: Bands | None = None

    @classmethod
    def around(cls, network: AbstractNetwork, data: Pairs) -> Self:
        """Give a network the spaces and the statistics of `data`."""
        (x, y), curves = data.scalings, data.domain.gaps and not data.domain.mesh
        prior = Prior.of(x.encode(data.domain.to_field(data.loaded().x))) if curves else None
        return cls(network, data.domain, data.codomain, x, y, data.embedding, data.codebook, prior)

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(self, x: Any, *, grid: Grid | None = None, onto: Where | None = None) -> Array:
        """The output for one input; with a codebook, its code.

        `grid` is where `x` is sampled; by default, the training layout at the size of `x`. `onto`
        is a grid or a list of points; by default, the training grid, refined as the input is.
        """
        x = x if self.embedding is None else self.embedding.functionals(x)
        u: Any = x if isinstance(x, np.ndarray) and x.dtype.kind == "f" else as_float(x)
        domain, codomain = self.spaces(u.shape, grid, onto if isinstance(onto, Grid) else None)
        u = jnp.asarray(self.input_scaling.encode(domain.to_field(u)))
        if domain.gaps and not domain.mesh and (isinstance(u, Tracer) or np.isnan(u).any()):
            u = _fill(self.prior if domain == self.domain else None, u, domain.grid)
        where = codomain.grid if onto is None else onto
        v = self.target_scaling.decode(self.network(u, domain.grid, where))
        return codomain.at(where).from_field(v)

    def predict(self, x: Any, *, grid: Grid | None = None, onto: Grid | None = None) -> np.ndarray:
        """The outputs for many inputs: checked, compiled, and computed a chunk at a time.

        With a codebook they are its nearest words. Meshes come back padded with NaN. `Stored`
        inputs give `Stored` outputs, which are computed as they are read.
        """
        if isinstance(x, Stored):
            return mapped(lambda part: self.predict(part, grid=grid, onto=onto), x)
        y = self.outputs(self.inputs(x), grid, onto)
        if self.codebook is None:
            return y
        return self.codebook.words[nearest(self.codebook, y)]

    def predict_bands(self, x: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds that hold a whole output with the chance `coverage`."""
        if self.bands is None:
            raise InputError(
                "This model has no error bands. Fit with --calibration (`calibration=` in Python), "
                "or pass held-out pairs to `ux.training.calibrate`."
            )
        width = np.asarray(self.bands.half_width(coverage)) * self.target_scaling.deviation
        y = self.outputs(self.inputs(x), onto=None if self.domain.mesh else self.codomain.grid)
        width = self.codomain.from_field(width.astype(y.dtype))
        return y - width, y + width

    def inputs(self, x: Any) -> np.ndarray:
        """Many inputs as one checked array, after any embedding."""
        x = x if self.embedding is None else self.embedding.coordinates(x)
        x = padded(x) if self.domain.mesh else as_floats(x, self.domain.name)
        check_finite(x, self.domain.name, self.domain.gaps)
        return x

    def outputs(
        self, x: np.ndarray, grid: Grid | None = None, onto: Grid | None = None
    ) -> np.ndarray:
        """The outputs, or their codes, for an array from `inputs`."""
        if isinstance(x, Stored):
            return mapped(lambda part: self.outputs(part, grid, onto), x)
        domain, codomain = self.spaces(x.shape[1:], grid, onto)
        check_output_size(len(x), codomain)
        fields = self.input_scaling.encode(domain.to_field(x))
        if not domain.mesh and np.isnan(fields).any():
            prior = self.prior if domain == self.domain else None
            fill = jax.vmap(lambda u: _fill(prior, u, domain.grid))
            fields = in_chunks(fill, fields, 2**17 // fields[0].size)
        v = self.run(fields, domain.grid, codomain.grid)
        y = self.target_scaling.decode(v.astype(self.target_scaling.dtype))
        nodes = ~np.isnan(x[..., : domain.mesh]).any(axis=-1) if domain.mesh else ...
        if not np.isfinite(y[nodes]).all():
            raise InputError(
                "The prediction overflowed. Check that the inputs are in the training data's units."
            )
        return codomain.from_field(y)

    def run(self, fields: np.ndarray, grid: Grid, onto: Grid) -> np.ndarray:
        """The network on many standardised fields."""
        chunk = min(self.chunk(grid), self.chunk(onto))
        if self.network.cancels and jax.default_backend() != "tpu":
            with jax.enable_x64():
                return on_devices(_batch_in_float64, fields, chunk, self.network, grid, onto)
        if not self.domain.mesh or onto != grid:
            return on_devices(_batch, fields, chunk, self.network, grid, onto)
        # Node counts are rounded up, so that meshes of a new size seldom compile anew.
        nodes = self.domain.grid
        nodes = nodes if grid.size <= nodes.size else nodes.resized(1 << grid.size.bit_length())
        fields = np.pad(
            fields, ((0, 0), (0, nodes.size - grid.size), (0, 0)), constant_values=np.nan
        )
        v = on_devices(_batch, fields, self.chunk(nodes), self.network, nodes, nodes)
        return v[:, : grid.size]

    def spaces(
        self, shape: tuple[int, ...], grid: Grid | None = None, onto: Grid | None = None
    ) -> tuple[Space, Space]:
        """The spaces of an input of this shape and of its output."""
        domain = self.domain.holding(shape, grid)
        trained, out = self.domain.grid, self.codomain.grid
        if onto is None and trained.ndim == out.ndim:
            onto = Grid(*map(_refined, out.axes, trained.axes, domain.grid.axes))
        return domain, self.codomain.on(onto or out)

    def chunk(self, grid: Grid) -> int:
        """How many samples on this grid to compute at once."""
        return self.network.chunk(grid)

    def __str__(self) -> str:
        trained, stored = (
            sum(getattr(a, "size", 0) for a in jax.tree.leaves(part))
            for part in split_parameters(self)
        )
        bands = f"\nbands calibrated on {len(self.bands.scores)} samples" if self.bands else ""
        return (
            f"{type(self.network).__name__}: {trained:,} trained parameters, {stored:,} fixed\n"
            f"input  {self.domain.describe(None, self.embedding)}\n"
            f"target {self.codomain.describe(None, self.codebook)}{bands}"
        )

    __repr__ = __str__


def check_output_size(count: int, space: Space) -> None:
    if count * space.grid.size * space.channels > _MOST_OUTPUTS:
        raise InputError(
            f"{count} outputs of shape {space.shape} are past the limit of {_MOST_OUTPUTS:,} "
            "values; lower the resolution or ask for fewer at a time."
        )


def standardised(samples: Any, space: Space, scaling: Scaling | None = None) -> Any:
    """Samples as fields, scaled (by default with their own statistics), and with gaps filled."""
    fields = mapped(space.to_field, samples)
    fields = mapped((scaling or Scaling.of(fields)).encode, fields)
    return fields if space.mesh else mapped(lambda part: filled(part, space.grid), fields)


def input_fields(data: Pairs, most: int | None = None) -> np.ndarray:
    """An excerpt of the inputs as a network receives them."""
    return standardised(data.loaded(most).x, data.domain, data.scalings[0])


def target_fields(data: Pairs, most: int | None = None) -> np.ndarray:
    return standardised(data.loaded(most).y, data.codomain, data.scalings[1])


def nearest(codebook: Codebook, codes: np.ndarray) -> np.ndarray:
    """The index of the nearest word for each of many codes."""
    return in_chunks(lambda part: _nearest(codebook, part), codes, 2**22 // codebook.codes.size)


@eqx.filter_jit
def _fill(prior: Prior | None, u: Array, grid: Grid) -> Array:
    return fill_gaps(u, grid) if prior is None else prior.fill(u, grid)


@eqx.filter_jit
def _nearest(codebook: Codebook, codes: Array) -> Array:
    return jax.vmap(codebook.nearest)(codes)


def _batch(u: Array, network: AbstractNetwork, grid: Grid, onto: Grid) -> Array:
    return network.batch(u, grid, onto)


def _batch_in_float64(u: Array, network: AbstractNetwork, grid: Grid, onto: Grid) -> Array:
    return network.batch(u.astype(float), grid, onto).astype(u.dtype)


def _refined(output: Axis, trained: Axis, given: Axis) -> Axis:
    """The output axis, refined by the factor that takes the training input to the given one."""
    if output == trained:
        return given
    if output.uneven or trained.uneven or output.bounds != trained.bounds:
        return output
    cells = [axis.size - (axis.layout == "closed") for axis in (output, given, trained)]
    return output.resized(max(2, round(cells[0] * cells[1] / cells[2]) + output.size - cells[0]))
