"""The benchmarks' records, in a file for each kind of data."""
