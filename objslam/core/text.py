"""Text files as people save them."""

import json
import re
from pathlib import Path
from typing import Any

from objslam.errors import InputError

MAX_BYTES = 200_000_000
_STRING_OR_EXTRA = re.compile(r'("(?:\\.|[^"\\])*")|(?:#|//)[^\n]*')
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[\]}])')


def read_text(path: Path, cure: str) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over {MAX_BYTES // 10**6} MB; check that it is the right file, or split it")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {cure}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path, cure: str) -> Any:
    """It may have comments, after # or //, and commas after last items."""
    text = _STRING_OR_LAST_COMMA.sub(r"\1", _STRING_OR_EXTRA.sub(r"\1", read_text(path, cure)))
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error}); {cure}") from error
