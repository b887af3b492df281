"""The method `sframe`, which classifies images by templates of Gabor wavelets. Start at `method.py`."""
