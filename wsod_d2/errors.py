"""Errors that the user can fix, and how commands report them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or setting is unusable. The message names it and the cause."""


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """Turn bad input and file system failures into one line and exit status 1."""
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
