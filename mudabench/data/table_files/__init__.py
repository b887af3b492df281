"""The file formats of tables."""
