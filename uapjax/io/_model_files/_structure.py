"""A model as JSON plus named arrays. Only the library's own classes and functions are rebuilt."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ... import composition, diffusion, dynamics, embeddings, heads, models, neurons, spaces
from ..._errors import InputError
from ..._frozen import Frozen
from ._sanity import check_part

_JAX_ACTIVATIONS = ("elu", "gelu", "leaky_relu", "relu", "sigmoid", "silu", "softplus", "tanh")
_JAX_FUNCTIONS = ("abs", "arcsinh", "arctan", "cos", "exp", "sin", "sqrt", "square", "zeros_like")
_NO_MODELS = ("uapjax.training.", "uapjax.problems.", "uapjax.io.", "uapjax.physics.")


@functools.cache
def _known() -> dict[str, Any]:
    """What a file may name: public parts, and activations, which are stored but never called."""
    packages = (spaces, neurons, composition, embeddings, heads, models, diffusion, dynamics)
    public = {name: getattr(package, name) for package in packages for name in package.__all__}
    return (
        {name: part for name, part in public.items() if _is_record(part)}
        | {
            "Frozen": Frozen,
            "spaces.Product": spaces.Product,  # the plain name is that of the linear operator
            "gelu": neurons.gelu,
            "ramp": neurons.ramp,
            "edit_distance": embeddings.edit_distance,
        }
        | {f"jax.numpy.{name}": getattr(jnp, name) for name in _JAX_FUNCTIONS}
        | {f"jax.nn.{name}": getattr(jax.nn, name) for name in _JAX_ACTIVATIONS}
    )


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def _name(part: Any) -> str:
    own = f"{getattr(part, '__module__', '')}.{getattr(part, '__qualname__', type(part).__name__)}"
    return next((name for name, known in _known().items() if known is part), own)


def describe(part: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of `part`. Its arrays go into `arrays`, named by their paths."""
    _refuse_results(part, path)
    if isinstance(part, np.generic) and isinstance(part.item(), int | float | str):
        return part.item()
    if isinstance(part, functools.partial):
        return {"partial": describe((part.func, part.args, part.keywords), path, arrays)}
    if isinstance(part, jax.Array | np.ndarray):
        return _describe_array(part, path, arrays)
    if part is None or isinstance(part, bool | int | float | str):
        return part
    if isinstance(part, tuple) and hasattr(part, "_fields"):
        return {"record": _name(type(part)), "items": describe(tuple(part), path, arrays)}
    if isinstance(part, tuple | list):
        items = [describe(item, f"{path}.{i}", arrays) for i, item in enumerate(part)]
        return items if isinstance(part, tuple) else {"list": items}
    if isinstance(part, dict) and all(isinstance(key, str) for key in part):
        return {"dict": {key: describe(v, f"{path}[{key!r}]", arrays) for key, v in part.items()}}
    if dataclasses.is_dataclass(part) and not isinstance(part, type):
        _check(part)
        names = [field.name for field in dataclasses.fields(part)]
        fields = {name: describe(getattr(part, name), f"{path}.{name}", arrays) for name in names}
        return {"class": _name(type(part)), "fields": fields}
    if isinstance(part, frozenset):
        return {"set": describe(tuple(part), path, arrays)}
    if not callable(part):
        raise InputError(f"{path} is a {type(part).__name__}, which a model file cannot hold.")
    return {"object": _name(part)}


def _refuse_results(part: object, path: str) -> None:
    """`load` would ask for a template of these, which nobody has."""
    kind = type(part)
    if _is_record(kind) and kind.__module__.startswith(_NO_MODELS):
        remedy = "Save its `.model`." if hasattr(part, "model") else "Leave it out."
        raise InputError(f"A model file cannot hold {path}, of type {kind.__name__}. {remedy}")


def _describe_array(array: Any, path: str, arrays: dict[str, np.ndarray]) -> dict[str, str]:
    node = {"numpy" if isinstance(array, np.ndarray) else "array": path}
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        node["key"], array = str(jax.random.key_impl(array)), jax.random.key_data(array)
    if not (array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number)):
        raise InputError(f"{path} holds {array.dtype} values, which a model file cannot hold.")
    arrays[path] = np.array(array, order="C")  # safetensors ignores strides
    return node


def _check(part: Any) -> None:
    if type(part) in _known().values():
        check_part(part)


def rebuild(node: Any, arrays: dict[str, np.ndarray], like: Any) -> Any:
    """Undo `describe`. `like`, the same part of a template, supplies the user's own code.

    Each array is taken out of `arrays`, so that a small file cannot ask for many copies of one.
    """
    match node:
        case {"array": name, "key": kind}:
            return jax.random.wrap_key_data(jax.device_put(arrays.pop(name)), impl=kind)
        case {"array": name}:
            return _exactly(arrays.pop(name))
        case {"numpy": name}:
            return arrays.pop(name)
        case {"record": name, "items": items}:
            return _resolve(name, type(like))._make(rebuild(items, arrays, like))
        case [*items]:
            likes = like if isinstance(like, tuple | list) and len(like) == len(items) else None
            return tuple(rebuild(item, arrays, likes and likes[i]) for i, item in enumerate(items))
        case {"partial": parts}:
            template = getattr(like, "func", None), None, None
            function, arguments, keywords = rebuild(parts, arrays, template)
            return functools.partial(function, *arguments, **keywords)
        case {"set": items}:
            return frozenset(rebuild(items, arrays, None))
        case {"list": items}:
            return list(rebuild(items, arrays, like))
        case {"dict": items}:
            if like and (odd := set(like) ^ set(items)):
                raise InputError(f"Only one of the file and the template has {min(odd)!r}.")
            return {key: rebuild(v, arrays, (like or {}).get(key)) for key, v in items.items()}
        case {"class": name, "fields": fields}:
            return _rebuild_class(_resolve(name, type(like)), fields, arrays, like)
        case {"object": name}:
            return _resolve(name, like)
        case dict():
            raise ValueError("a part is of no known kind")
    return node


def _rebuild_class(kind: type, fields: dict, arrays: dict[str, np.ndarray], like: Any) -> Any:
    """A field that the class has gained since the file was saved takes its default."""
    part = object.__new__(kind)
    for field in dataclasses.fields(part):
        if field.name in fields:
            value = rebuild(fields[field.name], arrays, getattr(like, field.name, None))
        elif field.default is not dataclasses.MISSING:
            value = field.default
        elif field.default_factory is not dataclasses.MISSING:
            value = field.default_factory()
        else:
            raise InputError(
                f"The saved {kind.__name__} has no {field.name!r}, and there is no default."
            )
        object.__setattr__(part, field.name, value)
    if kind in _known().values() and (unknown := set(fields) - set(vars(part))):
        raise InputError(
            f"The saved {kind.__name__} has a field {min(unknown)!r}, which this version does not "
            "know; upgrade uapjax."
        )
    _check(part)
    return part


def _exactly(array: np.ndarray) -> jax.Array:
    result = jax.device_put(array)
    if result.dtype != array.dtype and (
        array.dtype.kind in "fc" or np.any(np.asarray(result) != array)
    ):
        raise InputError(
            f"This model is in {array.dtype}, which JAX would round. Set JAX_ENABLE_X64=1 in the "
            "environment, or load it inside `jax.enable_x64()`."
        )
    return result


def _resolve(name: str, like: Any) -> Any:
    if name in _known():
        return _known()[name]
    if _name(like).rpartition(".")[2] != name.rpartition(".")[2]:
        raise InputError(
            f"This model has a part that is not uapjax's own, {name!r}, and loading never imports "
            "code. Build a model with the same parts and pass it: `load(path, like=template)`."
        )
    return like
