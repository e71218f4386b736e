"""Input that cannot be read: the limits on its size, and the message for a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager

from disvae_cli.config.errors import DisvaeError

# These are above what users really bring. Each is checked before the memory is asked for.
MOST_IMAGE_PIXELS = 150_000_000  # in one image as it is stored, in a file or an array
MOST_ITEM_BYTES = 1 << 30  # of one item of an array, and of one HDF5 chunk
MOST_CHANNELS = 64
MOST_ITEMS = 100_000_000
MOST_COLUMNS = 100_000
MOST_TABLE_BYTES = 4 << 30
MOST_LABELS = 1 << 28  # items times factors


@contextmanager
def reading(path: object, kind: str) -> Iterator[None]:
    """Other libraries' parsers raise almost anything on a damaged file. Turn that into one message."""
    try:
        yield
    except DisvaeError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
        raise DisvaeError(f"Cannot read {path} as {kind}: {cause}. Is it damaged or incomplete?") from None
