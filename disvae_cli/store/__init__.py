"""The file formats, and atomic writes."""
