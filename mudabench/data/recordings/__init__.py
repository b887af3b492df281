"""Readers of signals: recordings in CSV, NumPy and WAV files, and the `.ts` files of the UEA archive."""
