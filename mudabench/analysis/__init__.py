"""From stored runs to numbers: boards, rows, baselines, tests and standings. Never imports torch."""
