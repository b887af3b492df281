"""Checks on a data set's labels and samples."""
