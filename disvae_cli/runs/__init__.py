"""One run: opening it, training it, using its model, and scoring it."""
