"""A second model that learns what a trained one gets wrong on new pairs."""

import dataclasses
import functools

import numpy as np
from jaxtyping import PRNGKeyArray

from ...models import PRESETS, AbstractNetwork, Corrected, Operator, build
from ...spaces import Nodes, Pairs, Product, Scale, Scaling, Space, each, together
from .._closed_forms._operators import ClosedForm, Solution
from .._closed_forms._target import relative_weights

# The layers of a network that corrects another.
_DEPTH = 2
# An error counts as no smaller than this, in deviations of its target.
_LEAST_SIZE = 1e-6


class Residuals:
    """`pairs` go from the inputs, and any guesses of the start, to its errors at size one."""

    def __init__(self, start: Operator, data: Pairs, with_guesses: bool) -> None:
        self.start, data = start, data.loaded()
        inputs, targets = start.quantities(data.domain, data.codomain)
        x = [samples for _, samples in data.inputs]
        fields = [own.fields(samples)[:] for own, samples in zip(inputs, x, strict=True)]
        guesses = each(start.run(together(fields), data.domain.grid, data.codomain.grid))
        self.domains, self.sizes, errors, weights = each(data.codomain.grid), [], [], []
        for own, guess, (space, y) in zip(targets, guesses, data.targets, strict=True):
            error = own.encode_checked(y[:]) - guess
            error = np.nan_to_num(error) if space.masked else error
            size = np.sqrt(np.nanmean(error.reshape(-1, own.channels) ** 2, axis=0, dtype=float))
            self.sizes.append(np.maximum(size, _LEAST_SIZE))
            errors.append((error / self.sizes[-1]).astype(guess.dtype))
            weights.append(relative_weights(own, y[:]))

        self.shown = tuple(
            i
            for i, (grid, guess) in enumerate(zip(self.domains, guesses, strict=True))
            if with_guesses and np.nan_to_num(guess).any() and not _is_target_points(grid)
        )
        spaces = [
            Space(own.grid, own.channels, "last", own.space.name, own.space.gaps) for own in targets
        ]
        extra = [
            dataclasses.replace(spaces[i], name=f"{spaces[i].name} (guess)") for i in self.shown
        ]
        domain = Product((*data.domain.factors, *extra)) if extra else data.domain
        codomain = data.codomain.with_factors(spaces)
        input_scalings = [own.scaling for own in inputs]
        input_scalings += [Scaling.identity(space.channels) for space in extra]
        target_scalings = [_unweighted(space.channels) for space in spaces]
        self.pairs = data.replace(
            x=domain.give([*x, *(guesses[i] for i in self.shown)]),
            y=codomain.give(errors),
            domain=domain,
            codomain=codomain,
            weights=(data.weights * np.mean(weights, axis=0)).astype(np.float32),
            scalings=(together(input_scalings), together(target_scalings)),
            scales=[own.scales for own in input_scalings + target_scalings],
            embedding=None,
            codebook=None,
            words=None,
        )

    def corrected(self, correction: AbstractNetwork) -> Operator:
        """The start, plus a network that was made for `pairs`."""
        sizes = tuple(tuple(own.tolist()) for own in self.sizes)
        network = Corrected(self.start.network, correction, sizes, self.shown, self.domains)
        return dataclasses.replace(self.start, network=network)


def _is_target_points(domain: object) -> bool:
    return isinstance(domain, Nodes) and domain.queries


def _unweighted(channels: int) -> Scaling:
    """The identity. Its scales are spelled out so that samples do not weigh by their errors' size:
    they already weigh by that of their targets."""
    return dataclasses.replace(Scaling.identity(channels), scales=(Scale(),) * channels)


def with_correction(start: Operator, name: str, data: Pairs, key: PRNGKeyArray) -> Operator:
    """The model with a small untrained network of this preset beside it, to train with it."""
    residuals = Residuals(start, data, with_guesses=True)
    preset = functools.partial(PRESETS[name], depth=_DEPTH)
    return residuals.corrected(build(preset, residuals.pairs, key).network)


class ClosedCorrection:
    """As `ClosedForm`, but each solution is the start plus a closed form for its errors."""

    def __init__(
        self, start: Operator, data: Pairs, work: float, checked: np.ndarray | None = None
    ) -> None:
        # A closed form gains little from the guesses, and its sums would magnify their rounding.
        self.given, self.residuals = data, Residuals(start, data, with_guesses=False)
        self.solver = ClosedForm(self.residuals.pairs, work=work, checked=checked)

    def linear(self) -> Solution:
        return self._added(self.solver.linear())

    def kernel(self, refine: bool = False) -> Solution:
        return self._added(self.solver.kernel(refine))

    def _added(self, solution: Solution) -> Solution:
        shifts = [
            own * size for own, size in zip(solution.shifts, self.residuals.sizes, strict=True)
        ]
        model = self.residuals.corrected(solution.model.network)
        return Solution(model, solution.error, f"as a correction, {solution.note}", shifts)
