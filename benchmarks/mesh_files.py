"""Reading a folder of VTU files and their table, against meshio alone and a loop around it."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import Options, Row, isolated

SHAPES = 20


def seconds(folder: str, count: int) -> dict[str, float]:
    import jax
    import meshio
    import numpy as np

    import uapjax as ux

    plates = ux.problems.plate(SHAPES, key=jax.random.key(0))
    paths = [Path(folder, f"run{i}.vtu") for i in range(count)]
    for i, path in enumerate(paths):
        points = np.pad(plates.points[i % SHAPES], [(0, 0), (0, 1)])
        stress = {"stress": plates.targets["stress"][i % SHAPES]}
        meshio.Mesh(points, {"triangle": plates.cells}, stress).write(path)
    ids = {"file": np.array([path.name for path in paths])}
    ux.io.write(Path(folder, "loads.csv"), {"load": np.linspace(1, 2, count)}, ids=ids)
    ux.read(folder, input="load", target="stress", limit=2)  # the imports are not timed

    start = time.process_time()
    ux.read(folder, input="load", target="stress")
    ours = time.process_time()
    meshes = [meshio.read(path) for path in paths]
    parsed = time.process_time()
    geometries = [ux.Geometry(mesh.points[:, :2], mesh.cells_dict) for mesh in meshes]
    ux.Pairs.of_meshes(geometries, [mesh.point_data["stress"] for mesh in meshes])
    paired = time.process_time()
    return {"ours": ours - start, "meshio": parsed - ours, "meshio, then pairs": paired - ours}


def rows(options: Options) -> Iterator[Row]:
    count = 100 if options.quick else 1000
    with tempfile.TemporaryDirectory() as folder:
        found = isolated(seconds, folder, count)[1]
    yield Row(f"read {count} VTU files of 960 nodes", "s", found.pop("ours"), found)
