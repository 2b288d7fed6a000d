"""Arrays with named dimensions, coordinates and attributes, as xarray has them.

Only modules that are called once xarray is known to be installed import it.
"""
