"""`adapt`: from labelled sites and a new one to predictions, a model, a report and a sheet to label."""
