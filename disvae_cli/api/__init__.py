"""The jobs, as functions that return values and never print or exit."""
