"""The scores that come from boosted trees."""
