"""Holding samples out, and choosing among scales and models."""
