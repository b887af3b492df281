"""Trying a method before it runs: made-up problems and simulated CUDA."""
