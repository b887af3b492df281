"""From the cells of tables to features: what each column is, and the questions that settle it."""
