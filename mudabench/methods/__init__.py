"""The interface that methods implement, their registry, and the built-in methods, one to a file."""
