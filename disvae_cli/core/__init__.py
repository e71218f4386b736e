"""Networks, latents and objectives: torch only, with no files and no terminal."""
