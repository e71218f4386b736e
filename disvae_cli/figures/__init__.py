"""Pictures and pages, drawn from arrays."""
