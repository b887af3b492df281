"""The code that sorts stored runs into the tables, rows and cells that may be ranked against one another."""
