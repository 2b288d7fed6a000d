"""The times of predictions, which follow from those of their inputs."""

import dataclasses
import datetime

from ...spaces import Arrangement, Domain, Side, Space


def dated_after(
    outputs: Space[Domain], inputs: Side, trained: Side, frames: int = 0
) -> Space[Domain]:
    """Return the space `outputs` with the times that follow those of new `inputs`, for `write`.

    For a rollout, give `frames`: the outputs start that many time steps after the inputs start.
    Otherwise the outputs follow the inputs by the same interval as in training. `trained` is the
    space of the training inputs, such as `model.domain`.
    """
    pairs = zip(inputs.factors, trained.factors, strict=True)
    arrangements = [(new.arrangement, old.arrangement) for new, old in pairs]
    given, known = max(arrangements, key=lambda pair: bool(pair[1].first_date))
    own = outputs.arrangement
    if frames:
        step, first = given.time_step, given.first_time
        first = None if first is None or step is None else first + frames * step
        own = dataclasses.replace(own, time_step=step, first_time=first)
    elif own.first_date and given.first_date and known.first_date:
        own = dataclasses.replace(own, first_time=_days_between(known, own))
    else:
        return outputs
    own = dataclasses.replace(own, first_date=given.first_date)
    return dataclasses.replace(outputs, arrangement=own)


def _days_between(earlier: Arrangement, later: Arrangement) -> float:
    import cftime

    calendar = earlier.first_date[1]
    dates = [f"days since {own.first_date[0]}" for own in (earlier, later)]
    start, end = (cftime.num2date([0], units, calendar)[0] for units in dates)
    return (end - start) / datetime.timedelta(days=1)
