"""From one job to one stored run, and saved models."""
