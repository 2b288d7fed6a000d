"""Pickling the activations in a model, which are JAX's wrappers around functions.

`pickle` looks for the wrapped function under its name, finds the wrapper there, and gives up. Those
of JAX and of uapjax are pickled by that name instead; any others as they always were.
"""

import copyreg
import pickle
import pkgutil
import sys

import jax
import jax.numpy as jnp


def pickle_activations_by_name() -> None:
    for wrapper in (jax.custom_jvp, type(jnp.tanh)):
        copyreg.pickle(wrapper, _reduced)


def _reduced(function: object) -> str | tuple:
    module, name = (getattr(function, key, None) or "" for key in ("__module__", "__name__"))
    if module.startswith(("jax.", "uapjax.")) and getattr(sys.modules[module], name, 0) is function:
        return pkgutil.resolve_name, (f"{module}:{name}",)
    return function.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
