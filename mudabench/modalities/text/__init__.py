"""Text: sentences or short documents, from a column of a table or from lists of strings."""
