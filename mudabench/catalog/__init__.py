"""What can be said of benchmarks, methods and leaderboards without importing torch."""
