"""Gradient descent under a budget: steps, blocks of them, validation and checkpoints."""
