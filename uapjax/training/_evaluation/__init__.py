"""Errors and error bands, on held-out pairs."""
