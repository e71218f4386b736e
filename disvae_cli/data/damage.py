"""What a damaged input file is reported as."""

from collections.abc import Iterator
from contextlib import contextmanager

from disvae_cli.config.errors import DisvaeError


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
