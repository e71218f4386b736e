"""From files and frames to standardised rows."""
