"""From stored runs to tables, figures and tests. Never imports torch."""
