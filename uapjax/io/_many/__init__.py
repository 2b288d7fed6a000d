"""Many files as one data set."""
