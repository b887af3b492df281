"""Readers for files of dense or sparse arrays."""
