"""Operators that are solved for, with no gradient descent."""
