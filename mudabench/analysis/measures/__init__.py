"""The figures beside a table's accuracies: cost, curves, heads, searches and the like."""
