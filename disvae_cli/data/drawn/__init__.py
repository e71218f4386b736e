"""Renderers for the built-in data sets. Each maps n x K factor indices to n x 64 x 64 x C uint8 images."""
