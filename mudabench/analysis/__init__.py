"""The code that turns stored runs into numbers: boards, baselines, tests and standings. It never imports torch."""
