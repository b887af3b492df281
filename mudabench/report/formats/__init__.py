"""The writers of a `Document` in each format. They decide how things look, and compute no result."""
