"""Telling how a folder is laid out, and finding its domains and samples."""
