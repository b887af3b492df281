"""Lays out the numbers from stored runs as tables and figures, and writes them in each format. Never imports torch."""
