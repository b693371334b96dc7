"""The errors that a user can cure."""


class InputError(Exception):
    """Input that cannot be used. The message is one line that names the file and the cure."""


class CorruptFrameError(InputError):
    """One frame cannot be decoded; the rest of the recording may be sound."""
