from collections.abc import Mapping

import equinox as eqx
import jax
from jaxtyping import Array, PyTree


def named(tree: PyTree) -> dict[str, Array]:
    """The arrays of a pytree, by their paths."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(path): leaf for path, leaf in leaves if eqx.is_array(leaf)}


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


class Outline:
    """All of a pytree but its arrays. Called with `named` arrays, it gives the pytree back.

    It is not a dataclass, so a model file takes it from the template, as it does any other code.
    """

    def __init__(self, tree: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten_with_path(tree)
        self._leaves = tuple((_name(p), None if eqx.is_array(a) else a) for p, a in leaves)

    def __call__(self, arrays: Mapping[str, Array]) -> PyTree:
        leaves = [arrays[name] if leaf is None else leaf for name, leaf in self._leaves]
        return jax.tree.unflatten(self._structure, leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Outline) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self._structure, self._leaves))
