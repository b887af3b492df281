"""Trains a method on a problem, and checks that it keeps to its interface."""
