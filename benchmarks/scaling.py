"""How the time of an epoch grows with the samples and with the points, on meshes too."""

from collections.abc import Iterator

import numpy as np

from .measure import Options, Row, isolated, peak_megabytes


def steps_per_second(history: list) -> float:
    """Between the first and the last validation, which leaves compilation out."""
    return (history[-1].steps - history[0].steps) / (history[-1].seconds - history[0].seconds)


def epoch(samples: int, side: int, mesh: bool) -> tuple[float, float]:
    """On white noise, for which no coarse hidden grid serves."""
    import warnings

    import uapjax as ux

    warnings.simplefilter("ignore")
    x = np.random.default_rng(0).standard_normal((samples, side, side), np.float32)
    nodes = np.random.default_rng(1).random((samples if mesh else 0, side * side, 2), np.float32)
    data = ux.Pairs.of_meshes(nodes, nodes[..., 0], 2) if mesh else ux.Pairs(x, x)
    options = {"steps": samples // 4, "batch_size": 4, "validation": data[:4]}
    history = ux.fit(data, "mesh" if mesh else "spectral", **options).history
    return samples / 4 / steps_per_second(history), peak_megabytes()


def rows(options: Options) -> Iterator[Row]:
    for mesh in (False,) if options.quick else (False, True):
        kind, (base, _) = "meshes" if mesh else "grids", isolated(epoch, 200, 32, mesh)[1]
        for name, size in (("samples", (2000, 32)), ("points", (200, 101))):
            seconds, megabytes = isolated(epoch, *size, mesh)[1]
            note = f"{seconds:.2f} s against {base:.2f} s for 200 samples of 32²"
            name = f"an epoch on {kind} with ten times the {name}"
            yield Row(name, "times", seconds / base, {}, note, {"uapjax": megabytes}, target=12)
