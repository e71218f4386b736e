"""Reads and generates inputs, and yields arrays."""
