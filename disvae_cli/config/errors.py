"""What reaches the user while a job runs: errors, notes and progress."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice

# The command line prints this log's info and warning records on standard error.
notes = logging.getLogger("disvae")
Progress = Callable[[int, int], None] | None  # given how much is done, and the total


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


def examples(names: Iterable[str], count: int = 3) -> str:
    """The first few names, for a message."""
    first = list(islice(names, count + 1))
    return ", ".join(f"'{name[:80]}'" for name in first[:count]) + (", ..." if len(first) > count else "")
