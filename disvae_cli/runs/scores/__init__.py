"""Scoring a run, or any other source of codes."""
