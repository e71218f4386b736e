"""Latent spaces, each with its prior."""
