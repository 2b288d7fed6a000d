"""Saving a model to one file, and loading it from any released version of the format."""
