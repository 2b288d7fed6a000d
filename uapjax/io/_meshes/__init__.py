"""Samples on meshes: from mesh files, or from arrays of points and cells."""
