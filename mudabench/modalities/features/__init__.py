"""Features: a row of numbers for each sample, from tables, arrays or sparse matrices."""
