"""Here and not in the package's metadata, which a checkout lacks until it is installed."""

__version__ = "0.1.0"
