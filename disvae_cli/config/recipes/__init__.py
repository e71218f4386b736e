"""Recipes: named sets of defaults, checks and stages, which fill in whatever the user left open."""
