"""DCTN in two versions: `method.py` follows the paper, and `released.py` follows the authors' code."""
