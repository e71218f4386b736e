"""Training a run: from its settings and data to its checkpoints."""
