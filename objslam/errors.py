"""The errors that a user can cure."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Input that cannot be used. The message is one line that names the file and the cure."""


class CorruptFrameError(InputError):
    """One frame cannot be decoded; the rest of the recording may be sound."""


@contextmanager
def missing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of what only that extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs {error.name}; run `pip install 'objslam[{extra}]'`") from error
