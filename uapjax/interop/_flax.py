"""Flax NNX, which is an extra."""

try:
    from flax import nnx
except (ImportError, AttributeError) as error:  # the second, on a JAX that Flax does not know
    raise ImportError(
        "This needs Flax, and a version of JAX that Flax supports. Install uapjax with its `flax` "
        f'extra: pip install "uapjax[flax]". ({type(error).__name__}: {error})'
    ) from error

__all__ = ["nnx"]
