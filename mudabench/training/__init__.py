"""Training a method on a problem, and holding it to its interface."""
