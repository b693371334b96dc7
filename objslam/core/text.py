"""Text files as people save them."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from objslam.errors import InputError

MAX_BYTES, MAX_CALIBRATION_BYTES = 200_000_000, 1_000_000
_STRING = r'("(?:\\.|[^"\\])*+"?)'  # one that is never closed matches too, or each quote in it would start a new search
_STRING_OR_EXTRA = re.compile(_STRING + r"|(?:#|//)[^\n]*")
_STRING_OR_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")


def read_text(path: Path, cure: str, max_bytes: int = MAX_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path}: is over {max_bytes // 10**6} MB; check that it is the right file, or cut it down"
            )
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


def read_yaml(path: Path, cure: str) -> Any:
    """The first document that is not empty, or None."""
    try:
        return next(filter(None, yaml.safe_load_all(read_text(path, cure, MAX_CALIBRATION_BYTES).expandtabs())), None)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else " ".join(str(error).split())
        raise InputError(f"{path}: cannot be read as YAML ({cause}); {cure}") from error
