"""The analysis of a target that has no labels, or only a sheet with a few."""
