"""From one job to one stored run."""
