"""The options that `fit` would need for a file, as far as its names, shapes and values tell."""
