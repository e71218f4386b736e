"""Changes of coordinates that make latents independent, found from codes alone and without torch."""
