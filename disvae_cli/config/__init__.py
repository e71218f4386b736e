"""Options and errors: the standard library and yaml only."""
