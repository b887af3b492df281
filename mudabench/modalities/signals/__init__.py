"""Signals: samples of (channels, length), such as windows of a sensor or the mel bands of a sound."""
