import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float

from ..._errors import InputError
from ..._host import Samples, in_chunks, mapped, parts
from ..._types import ArrayT
from .._gaps import fill_gaps
from .._mesh import Domain
from ._fills import blank_fills, blanked, check_fills
from ._masks import check_quantity
from ._product import Several, Side, each
from ._scaling import Scaling
from ._space import Space

# The value of the mask's channel outside the domain; with a tenth outside, its variance is near 1.
_OUTSIDE = 3
OVERFLOW = "The prediction overflowed. Check that the inputs are in the training data's units."


@dataclasses.dataclass(frozen=True)
class Quantity:
    """A space with its scaling, which converts between a user's arrays and a network's fields."""

    space: Space[Domain]
    scaling: Scaling
    is_input: bool

    @property
    def grid(self) -> Domain:
        return self.space.grid

    @property
    def channels(self) -> int:
        """How many channels a network sees. The last channel of a masked input is its mask."""
        count = len(self.scaling.mean)
        return count + 1 if self.is_input and self.space.masked else count

    @property
    def scale_note(self) -> str:
        kinds = dict.fromkeys(scale.kind for scale in self.scaling.scales)
        return f"{self.space.name!r} is fitted on the {' and '.join(kinds) or 'linear'} scale"

    def checked(self, samples: Samples) -> Samples:
        """New samples with NaN for any stated fill values. Other bad values are refused."""
        space, samples = self.space, blank_fills(samples, self.space.arrangement.fill)
        self.scaling.check_precision(samples.dtype, space.name)
        if space.geometry:
            space.holding(samples.shape[1:])
        check_quantity(space, samples)
        check_fills(samples, space, self.scaling)
        return samples

    def encode(self, x: ArrayT) -> ArrayT:
        """One sample or many as standardised fields, with NaN where they had it."""
        return self.scaling.encode(self.space.to_field(x), self.grid)

    def decode(self, v: ArrayT) -> ArrayT:
        return self.space.from_field(self.scaling.decode(v))

    def encode_one(self, x: Array | np.ndarray) -> Array:
        """`encode` for the argument of a model. Unless it is traced, its values are checked."""
        if not isinstance(x, Tracer):
            return jnp.asarray(self.encode_checked(self.checked(np.asarray(x)[None])[:])[0])
        self.scaling.check_precision(x.dtype, self.space.name)
        x = blanked(x, self.space.arrangement.fill or ())
        u = self.encode(jnp.asarray(x))
        if self.scaling.scales:  # a value with no logarithm must not pass for a gap
            given = ~jnp.isnan(self.space.to_field(jnp.asarray(x))).any(axis=-1, keepdims=True)
            u = jnp.where(jnp.isnan(u) & given, np.inf, u)
        return u

    def decode_one(self, v: Array) -> Any:
        """A network's field in the data's units: in NumPy, if only that has their precision."""
        with np.errstate(over="ignore", invalid="ignore"):
            u = self.scaling.decode(self.scaling.widened(v, self.space.name))
        if not (isinstance(u, Tracer) or self.space.mesh or np.isfinite(u).all()):
            raise InputError(OVERFLOW)
        return u

    def completed(self, u: Float[Array, "..."], filled: Array) -> Float[Array, "..."]:
        """An encoded sample as a network takes it, given it with its NaN filled in."""
        if self.is_input and self.space.masked:
            outside = jnp.isnan(u).any(axis=-1, keepdims=True)
            return jnp.concat([filled, _OUTSIDE * outside.astype(u.dtype)], axis=-1)
        return filled

    def fields(self, samples: Samples) -> Samples:
        """Many samples as a network has them, with gaps on grids filled by interpolation."""
        return mapped(self._fields, samples)

    def _fields(self, samples: np.ndarray) -> np.ndarray:
        u = self.encode_checked(samples)
        if self.space.mesh or (self.channels == u.shape[-1] and not np.isnan(u).any()):
            return u
        return in_chunks(lambda part: _interpolated(self, part), u, 2**20 // u[0].size)

    def encode_checked(self, samples: np.ndarray) -> np.ndarray:
        """`encode` for many samples, after `check_signs`."""
        self.check_signs(samples)
        return np.asarray(self.encode(samples))

    def check_signs(self, samples: Samples) -> None:
        """Refuse values that have no logarithm, if one is taken."""
        for i, scale in enumerate(self.scaling.scales):
            if scale.kind != "log" or not len(samples):
                continue
            signed = (
                self.space.to_field(u)[..., i] * np.sign(scale.reference) for u in parts(samples)
            )
            wrong = np.flatnonzero(np.concat([(u <= 0).reshape(len(u), -1).any(1) for u in signed]))
            if len(wrong):
                raise InputError(
                    f"{self.space.name!r} kept to one sign in training, and is on a logarithmic "
                    f"scale, but sample {wrong[0]} has zero or the other sign. If such values "
                    f"can occur, fit with --scale {self.space.name}=asinh (`scale=` of `Pairs`)."
                )


@jax.jit(static_argnums=0)
def _interpolated(quantity: Quantity, fields: Array) -> Array:
    return jax.vmap(lambda u: quantity.completed(u, fill_gaps(u, quantity.grid)))(fields)


def quantities(side: Side, scalings: Several[Scaling], is_input: bool) -> list[Quantity]:
    pairs = zip(side.factors, each(scalings), strict=True)
    return [Quantity(space, scaling, is_input) for space, scaling in pairs]
