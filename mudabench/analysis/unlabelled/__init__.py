"""What can be said of a target with no labels, or with a sheet of a few."""
