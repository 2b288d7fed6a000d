import dataclasses
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import uapjax as ux

from . import _options
from ._options import Data, Float64, Key, Model, Out, Plot, Reading, Resolution

# Outputs larger than this many bytes are computed while they are written.
_MOST_HELD = 2**28
Outputs = tuple[dict[str, Any], "ux.spaces.Space", Callable[[], Any]]


@_options.reads
def predict(
    model: Model,
    data: Data,
    out: Out,
    input: Key = None,
    resolution: Resolution = None,
    rollout: Annotated[
        int | None, Option(min=1, help="For a trajectory model: how many time steps to take.")
    ] = None,
    coverage: Annotated[
        float | None, Option(help="Such as 0.9: add the arrays 'lower' and 'upper'.")
    ] = None,
    plot: Plot = None,
    float64: Float64 = False,
    *,
    reading: Reading,
) -> None:
    """Write a model's outputs, in the layout of its training targets, with the inputs' ids."""
    _options.use_float64(float64)
    ux.io.check_output(out, model, data, suffixes=ux.io.FORMATS[coverage is not None :])
    _options.check_plot(plot, model, data, out)
    if coverage is not None and resolution is not None:
        raise ux.InputError("Bands hold at the training resolution; leave out --resolution.")
    fitted = _options.load(model, generative=False)
    if isinstance(fitted, ux.dynamics.Stepper):
        if coverage is not None:
            raise ux.InputError("A trajectory model has no error bands; leave out --coverage.")
        found = _options.trajectories(data, input, fitted, trajectories=None, **reading)
        arrays, space, figure = _rollout(fitted, found, out, resolution, rollout or 1)
        space = ux.io.dated_after(space, found.space, fitted.space, frames=fitted.history)
    elif rollout is not None:
        raise ux.InputError("--rollout needs a model from `fit --model trajectory`.")
    else:
        found = ux.io.read_functions(data, input, like=fitted.domain, **reading)
        arrays, space, figure = _outputs(fitted, found, out, resolution, coverage)
        space = ux.io.dated_after(space, found.space, fitted.domain)
    ux.io.write(out, arrays, space, found.ids)
    x = found.values
    missing = 0 if isinstance(x, ux.spaces.Stored) else (x != x).sum()
    gaps = f", from inputs with {missing:,} values not observed" if missing else ""
    print(f"wrote {out}: shape {ux.io.written_shape(arrays[space.name], space)}{gaps}")
    _options.draw(plot, figure)


def _outputs(
    model: Any, found: "ux.io.Functions", out: Path, resolution: str | None, coverage: float | None
) -> Outputs:
    x, onto = found.values, _options.resized(model.codomain.grid, resolution)
    grid = None if model.embedding else _options.own_grid(found.space, model.domain)
    if coverage is not None and not model.domain.mesh:
        onto = model.codomain.grid
        if grid is not None:
            _options.require_usual(found.space, model.domain)
    space = model.spaces(model.inputs(x[:1]).shape[1:], grid, onto)[1]
    if space.grid != model.codomain.grid:
        space = _options.rearranged(space, columns=())
    computed = lambda function: _computed(function, x, math.prod(space.shape), out)
    arrays = {space.name: computed(lambda rows: model.predict(x[rows], grid=grid, onto=onto))}
    if model.codebook is not None:
        labels = ux.spaces.Space.of(arrays[space.name].shape[1:], None, space.name, None)
        space = dataclasses.replace(labels, arrangement=space.arrangement)
    if coverage is None:
        return arrays, space, lambda: ux.plot.outputs(model, x[:1000], onto=onto)
    arrays["lower"] = computed(lambda rows: model.predict_bands(x[rows], coverage)[0])
    arrays["upper"] = computed(lambda rows: model.predict_bands(x[rows], coverage)[1])
    return arrays, space, lambda: ux.plot.bands(model, x[:40], coverage=coverage)


def _rollout(
    model: Any, found: "ux.io.Functions", out: Path, resolution: str | None, steps: int
) -> Outputs:
    x, given, grid = found.values, found.parameters, _options.own_grid(found.space, model.space)
    own = model.space.holding(found.space.shape, grid)
    space = own.on(_options.resized(own.grid, resolution) or own.grid)
    if found.has_time and x.shape[1] > model.history:
        print(f"starting from the first {model.history} of each sample's {x.shape[1]} states")

    def roll(rows: Any) -> Any:
        initial = x[rows][:, : model.history] if found.has_time else x[rows]
        future = model.rollout(initial, steps, None if given is None else given[rows], grid=grid)
        return future if space == own else _resampled(future, own, space)

    y = _computed(roll, x, steps * math.prod(space.shape), out)
    return {space.name: y}, space, lambda: ux.plot.rollout(y[:1], None, space)


def _resampled(states: Any, own: "ux.spaces.Space", space: "ux.spaces.Space") -> Any:
    import numpy as np

    fields = np.moveaxis(own.to_field(states), (0, 1), (-2, -1))
    fields = np.asarray(ux.spaces.interpolate(fields, own.grid, space.grid))
    return space.from_field(np.moveaxis(fields, (-2, -1), (0, 1)))


def _computed(function: Callable[[Any], Any], x: Any, values: int, out: Path) -> Any:
    """A function of sample numbers, over all of `x`: now, or part by part if either is large."""
    size, room = 4 * values * len(x), shutil.disk_usage(out.resolve().parent).free
    if size > room:
        raise ux.InputError(
            f"The output needs {size:,} bytes, past the limit of the {room:,} free on its disk; "
            "ask for a lower resolution or fewer steps, or use --limit."
        )
    if size <= _MOST_HELD and not isinstance(x, ux.spaces.Stored):
        return function(slice(None))
    # A part of small outputs may come from many large inputs, so those are read a few at a time.
    step = max(1, _MOST_HELD // 8 * len(x) // x.nbytes)

    def read(rows: Any) -> Any:
        import numpy as np

        return np.concatenate([function(rows[i : i + step]) for i in range(0, len(rows), step)])

    return ux.spaces.Stored(read, len(x))
