"""From what was asked for to the tasks and recipe of each run. Never imports torch."""
