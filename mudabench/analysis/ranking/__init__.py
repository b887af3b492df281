"""Sorting stored runs into tables, rows and cells that may be ranked against one another."""
