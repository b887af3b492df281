"""Checking a bundle against itself, and against the leaderboard's rules."""
