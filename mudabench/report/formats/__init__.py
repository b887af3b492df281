"""Renderers of a `Document`. They decide how things look, and compute no result."""
