"""From files and arrays of images to bytes of one size."""
