"""Small meshes of rectangles, and folders of their files."""

from pathlib import Path

import meshio
import numpy as np
import scipy.io
import scipy.spatial

NODES = np.stack(np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 4)), -1).reshape(-1, 2)
TRIANGLES = scipy.spatial.Delaunay(NODES).simplices
SQUARE = "0 0 0 1 0 0 1 1 0 0 1 0"


def plate(i):
    """A rectangle of width 1 + i / 10, which lacks its last node and cells if i is odd."""
    points = NODES[: len(NODES) - i % 2] * [1 + i / 10, 1]
    return points, TRIANGLES[(len(points) > TRIANGLES).all(axis=1)]


def save_plates(folder="runs", count=4, suffix=".vtu", **options):
    Path(folder).mkdir(parents=True)
    for i in range(count):
        points, cells = plate(i)
        data = {"u": (i + 1) * points[:, 0] + 1}
        mesh = meshio.Mesh(np.pad(points, [(0, 0), (0, 1)]), {"triangle": cells}, data)
        mesh.write(f"{folder}/run{i}{suffix}", **options)


def save_table(path="runs/parameters.csv", name="run{}.vtu", count=4, column="file"):
    rows = [f"{name.format(i)},{i + 1},{i / 2}" for i in reversed(range(count))]
    Path(path).write_text("\n".join([f"{column},load,drag", *rows]))


def present(samples):
    return [own[~np.isnan(own).reshape(len(own), -1).all(axis=1)] for own in samples]
