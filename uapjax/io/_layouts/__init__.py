"""How particular projects lay out their data, on top of the plain arrays of a format."""
