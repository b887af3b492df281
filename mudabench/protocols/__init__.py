"""How a benchmark is set and judged: protocols, conditions, selection rules and metrics. Never imports torch."""
