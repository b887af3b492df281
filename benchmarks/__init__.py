"""Speed and memory measurements. From the repository's root: python -m benchmarks"""
