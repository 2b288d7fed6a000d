"""A trained model in the spaces of new pairs, with the scalings under which it does best there."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import jax
import numpy as np

from ..._errors import InputError
from ..._frozen import split_parameters
from ...models import AbstractNetwork, Operator, Rewired, Wire
from ...spaces import Pairs, Quantity, Scaling, each, together
from .._evaluation._evaluate import errors_on
from ._matching import Match, Places

# Scalings are compared on this many training samples.
_COMPARED = 32
# To replace all of the model's statistics, the new data's must lower the error by this factor.
_CLEAR_GAIN = 1.1


class Start(NamedTuple):
    """The model that further training starts from."""

    model: Operator
    is_trained: bool
    """False for one with random weights, which is trained as a preset is."""
    is_blind: bool
    """Whether the pairs have a channel that varies and that its network cannot see or predict."""
    notes: list[str]

    @property
    def is_solved(self) -> bool:
        """Whether it has no parameters to train, as a closed form has none."""
        return not jax.tree.leaves(split_parameters(self.model)[0])


def start_from(match: Match, training: Pairs) -> Start:
    """`training` has pairs from `Match.pairs`."""
    model, (inputs, targets) = match.model, training.quantities
    old_inputs, old_targets = model.quantities()
    wires = _wires(old_inputs, inputs, match.inputs), _wires(old_targets, targets, match.targets)
    network = _rewired(model.network, *wires, inputs, targets)
    options = _options(old_inputs, inputs, wires[0]) + _options(old_targets, targets, wires[1])
    unseen = _unseen(inputs, wires[0]) + _unseen(targets, wires[1])
    notes, names = [], ", ".join(map(repr, unseen))
    if unseen:
        notes.append(f"a correction learns what the model lacked or saw as constant in {names}")
    some = training.loaded(_COMPARED)

    def with_scalings(renewed: tuple[bool, ...], data: Pairs) -> Operator:
        chosen = [own[is_new] for own, is_new in zip(options, renewed, strict=True)]
        scalings = together(chosen[: len(inputs)]), together(chosen[len(inputs) :])
        return model.around(network, data.replace(scalings=scalings))

    scores: dict[tuple[bool, ...], float] = {}

    def cost(renewed: tuple[bool, ...]) -> float:
        if renewed not in scores:
            scores[renewed] = _error(with_scalings(renewed, some), some)
        return scores[renewed] * _CLEAR_GAIN ** (sum(renewed) / len(renewed))

    renewed, is_trained = (False,) * len(options), bool(model.seen or model.trained_on)
    if not _is_unscaled(model):
        sides = itertools.product((False, True), repeat=2)
        best = min(((x,) * len(inputs) + (y,) * len(targets) for x, y in sides), key=cost)
        for i in range(len(options)):
            best = min(best, (*best[:i], not best[i], *best[i + 1 :]), key=cost)
        # A model from a loop of the user's has no record of its training, but shows its skill.
        is_trained = is_trained or scores[best] < 1
        renewed = best if is_trained else renewed
    if not is_trained and network is model.network and not unseen:
        return Start(dataclasses.replace(match.outline, bands=None), False, False, [])
    for quantity in itertools.compress(inputs + targets, renewed):
        notes.append(f"{quantity.space.name!r} is standardised with the new data's statistics")
    start = dataclasses.replace(with_scalings(renewed, training), trained_on=model.trained_on)
    _check_region(start, some)
    return Start(start, is_trained, bool(unseen), notes)


def _check_region(model: Operator, data: Pairs) -> None:
    """A model that computes on one fixed mesh has no values away from it, however it is tuned."""
    meshes = model.network.known_meshes
    is_fixed = meshes and all(mesh.points is not None for mesh in meshes)
    if is_fixed and model.novelty_of(data).mismatch:
        raise InputError(
            "This model computes on the mesh that it was trained on, and the new mesh fills "
            "another region. Fit a new model, or fine-tune an 'attention' model."
        )


def _is_unscaled(model: Operator) -> bool:
    """A `vector_operator` works in the data's own units, and must go on doing so."""
    scalings = each(model.input_scaling) + each(model.target_scaling)
    return all(own == Scaling.identity(len(own.mean), own.dtype) for own in scalings)


def _error(model: Operator, data: Pairs) -> float:
    """The geometric mean over the targets of the RMSE, over that of predicting their mean."""
    try:
        errors = errors_on(model, data).by_quantity.values()
    except InputError:  # a prediction in the wrong units may overflow
        return math.inf
    ratios = [own.over_spread or own.rmse or 1e-30 for own in errors]
    return float(np.exp(np.mean(np.log(ratios))))


def _standardised(scaling: Scaling, channel: int) -> range:
    """The standardised channels that stand for one of the data's."""
    ends = [*scaling.first_channels, len(scaling.mean)]
    return range(ends[channel], ends[channel + 1])


def _wires(old: list[Quantity], new: list[Quantity], places: Places) -> list[list[Wire]]:
    """For each standardised channel of the model, the new one. One that was constant stays zero."""
    wires = []
    for quantity, own in zip(old, places, strict=True):
        wires.append([])
        for channel, place in enumerate(own):
            scaling = new[place.array].scaling
            theirs = _standardised(scaling, place.channel)
            for mine, their in zip(_standardised(quantity.scaling, channel), theirs, strict=False):
                wakes = not quantity.scaling.deviation[mine] and scaling.deviation[their] > 0
                wires[-1].append(Wire(place.array, their, not wakes))
        if quantity.channels > len(quantity.scaling.mean):  # its mask
            home = new[own[0].array]
            wires[-1].append(Wire(own[0].array, home.channels - 1, home.space.masked))
    return wires


def _rewired(
    network: AbstractNetwork,
    input_wires: list[list[Wire]],
    target_wires: list[list[Wire]],
    inputs: list[Quantity],
    targets: list[Quantity],
) -> AbstractNetwork:
    straight = lambda side: [
        [Wire(i, channel, True) for channel in range(quantity.channels)]
        for i, quantity in enumerate(side)
    ]
    if input_wires == straight(inputs) and target_wires == straight(targets):
        return network
    outputs = [[Wire(0, 0, False)] * quantity.channels for quantity in targets]
    for i, wires in enumerate(target_wires):
        for channel, wire in enumerate(wires):
            outputs[wire.quantity][wire.channel] = Wire(i, channel, wire.live)
    homes = tuple(wires[0].quantity for wires in target_wires)
    return Rewired(network, tuple(map(tuple, input_wires)), tuple(map(tuple, outputs)), homes)


def _unseen(new: list[Quantity], wires: list[list[Wire]]) -> list[str]:
    """The names of the quantities with a channel that varies and has no live wire."""
    live = {(wire.quantity, wire.channel) for own in wires for wire in own if wire.live}
    names = []
    for i, quantity in enumerate(new):
        scaling = quantity.scaling
        for name, channels in quantity.space.parts.items():
            own = [
                c for k in range(channels.start, channels.stop) for c in _standardised(scaling, k)
            ]
            varying = [c for c in own if scaling.deviation[c]]
            varying += range(len(scaling.mean), quantity.channels)  # its mask
            if any((i, channel) not in live for channel in varying):
                names.append(name)
    return names


def _options(
    old: list[Quantity], new: list[Quantity], wires: list[list[Wire]]
) -> list[tuple[Scaling, Scaling]]:
    """For each new array, its scaling with the model's statistics and with the new data's.

    In both, a channel that is constant in only one of the two data sets takes those of the other.
    """
    kept = [np.array([own.scaling.mean, own.scaling.deviation]) for own in new]
    renewed = [own.copy() for own in kept]
    for quantity, own in zip(old, wires, strict=True):
        statistics = zip(quantity.scaling.mean, quantity.scaling.deviation, strict=True)
        for (mean, deviation), wire in zip(statistics, own, strict=False):
            if deviation:
                kept[wire.quantity][:, wire.channel] = mean, deviation
                if not renewed[wire.quantity][1, wire.channel]:
                    renewed[wire.quantity][:, wire.channel] = mean, deviation
    return [
        (_with_statistics(own.scaling, a), _with_statistics(own.scaling, b))
        for own, a, b in zip(new, kept, renewed, strict=True)
    ]


def _with_statistics(scaling: Scaling, statistics: np.ndarray) -> Scaling:
    mean, deviation = statistics.tolist()
    return dataclasses.replace(scaling, mean=tuple(mean), deviation=tuple(deviation))
