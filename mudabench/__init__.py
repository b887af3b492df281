"""A benchmark harness for multi-source unsupervised domain adaptation."""
