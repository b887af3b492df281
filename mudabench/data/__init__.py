"""Finding, reading, caching and sampling data."""
