"""What a recipe does before, between and after the updates."""
