"""sFRAME."""
