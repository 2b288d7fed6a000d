"""scikit-fem, which is an extra."""

from importlib import import_module
from typing import Any

from .._errors import InputError

try:
    # Its annotations are unions of every form of call, which a type checker cannot narrow.
    skfem: Any = import_module("skfem")
    elasticity: Any = import_module("skfem.models.elasticity")
    poisson: Any = import_module("skfem.models.poisson")
except ImportError as error:
    raise InputError(
        "Problems on meshes need scikit-fem, which is not installed. Install uapjax with its "
        '`fem` extra: pip install "uapjax[fem]".'
    ) from error

__all__ = ["elasticity", "poisson", "skfem"]
