"""Files of arrays, dense or sparse."""
