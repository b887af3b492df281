"""Each kind of figure, built from boards in the format-neutral form of `document`."""
