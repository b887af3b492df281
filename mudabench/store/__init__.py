"""Run specs, records and the files that hold them. Never imports torch."""
