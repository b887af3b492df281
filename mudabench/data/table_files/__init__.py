"""Readers for the file formats of tables."""
