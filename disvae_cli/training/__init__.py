"""The training loop, its batches and its devices. Writes no files."""
