"""DCTN, as its paper and as its released code have it."""
