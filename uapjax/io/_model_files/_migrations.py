"""Bringing the JSON of an older model file up to the present format.

A class may gain a field with a default, and needs nothing here: a file without the field gets the
default, which must therefore keep the older behaviour. Any other change to a saved class needs a
new version, and a function that rewrites that class's fields.
"""

from collections.abc import Callable

Json = dict[str, "Json"] | list["Json"] | str | float | bool | None
Fields = dict[str, Json]

VERSION = 4


def _nodes_for_mesh(space: Fields) -> Fields:
    """Version 1 had the nodes of a mesh as a one-dimensional grid, and its dimensions apart."""
    match space:
        case {"mesh": int(ndim), "grid": {"fields": {"axes": [{"fields": {"size": size}}]}}} if (
            ndim
        ):
            nodes: Fields = {"count": size, "dimensions": ndim}
            grid: Fields = {"class": "Nodes", "fields": nodes}
            space = {**space, "grid": grid}
    return {name: value for name, value in space.items() if name != "mesh"}


def _known_quantities(stepper: Fields) -> Fields:
    """Version 2 had a stepper's parameters and its geometry as three fields each."""
    stepper = dict(stepper)

    def known(space: str, scaling: str, seen: str) -> Json:
        names = {"space": space, "scaling": scaling, "seen": seen}
        fields: Fields = {name: stepper.pop(old, None) for name, old in names.items()}
        return {"class": "Known", "fields": fields} if fields["space"] else None

    parameter = known("parameter_space", "parameter_scaling", "parameters_seen")
    geometry = known("geometry_space", "geometry_scaling", "geometry_seen")
    return stepper | {"parameters": [parameter] if parameter else [], "geometry": geometry}


# By the version that they upgrade from, then by the name of the class.
_MIGRATIONS: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    1: {"Space": _nodes_for_mesh},
    2: {"Stepper": _known_quantities},
}


def migrate(structure: Json, version: int) -> Json:
    for older in range(version, VERSION):
        structure = _rewrite(structure, _MIGRATIONS.get(older, {}))
    return structure


def _rewrite(node: Json, changes: dict[str, Callable[[Fields], Fields]]) -> Json:
    """Change the innermost classes first."""
    if isinstance(node, list):
        return [_rewrite(item, changes) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _rewrite(value, changes) for key, value in node.items()}
    match node:
        case {"class": str(name), "fields": dict(fields)} if name in changes:
            return {"class": name, "fields": changes[name](fields)}
    return node
