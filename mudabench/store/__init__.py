"""Run specs, records and the files that hold them. This package never imports torch."""
