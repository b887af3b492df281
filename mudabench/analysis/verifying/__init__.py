"""The checks of a bundle: that it is consistent, and that it keeps the leaderboard's rules."""
