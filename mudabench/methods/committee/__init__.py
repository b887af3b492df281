"""`committee`, the ensemble that `adapt` runs. Start at `method.py`, whose `fit` calls the other modules in order."""
