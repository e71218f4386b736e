"""Limits on input, above what users really bring. Each is checked before the memory is asked for."""

MOST_IMAGE_PIXELS = 150_000_000  # in one image as it is stored, in a file or an array
MOST_ITEM_BYTES = 1 << 30  # of one item of an array, and of one HDF5 chunk
MOST_CHANNELS = 64
MOST_ITEMS = 100_000_000
MOST_COLUMNS = 100_000
MOST_TABLE_BYTES = 4 << 30
MOST_LABELS = 1 << 28  # items times factors
