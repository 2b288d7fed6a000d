"""File formats, a module for each. A reader takes a path and gives the `Contents` there."""
