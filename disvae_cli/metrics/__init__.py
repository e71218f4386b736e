"""Disentanglement scores from arrays, without torch."""
