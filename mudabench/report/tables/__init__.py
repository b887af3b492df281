"""Each kind of table, built from boards in the format-neutral form of `document`."""
