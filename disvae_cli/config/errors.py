"""The errors that users are meant to read, and the log that carries notes to them."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# The command line prints this log's info and warning records on standard error.
notes = logging.getLogger("disvae")


class DisvaeError(Exception):
    """A wrong call or bad input. The message names the file, row or option, and says what to do."""

    exit_status = 2


class JobError(DisvaeError):
    """The call was sound but the work failed: a full disk, a loss that diverged."""

    exit_status = 1


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back notes that the user has seen already, or will."""
    level = notes.level
    notes.setLevel(logging.ERROR)
    try:
        yield
    finally:
        notes.setLevel(level)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them."""
    choices = list(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(choices)}."
