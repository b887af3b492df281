"""Scoring stored runs on a few of the target's images that were labelled afterwards. It needs no torch."""
