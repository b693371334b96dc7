"""Putting a run's files into a folder without harming anything else in it."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from objslam.errors import InputError

MANIFEST = "written.txt"
_RUN_FILE = re.compile(
    r"(written|trajectory)\.txt|report\.html|touches\.csv|(map|stats|config)\.json|objects/\d+\.(ply|safetensors)"
    r"|keyframes/((rgb|depth|masks)/\d{6}\.(png|json)|(cam_K|poses|timestamps)\.txt)"
)


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def _earlier_files(folder: Path) -> set[str]:
    listed = (folder / MANIFEST).read_text(errors="replace").split() if (folder / MANIFEST).is_file() else []
    return {name for name in listed if _RUN_FILE.fullmatch(name)}


def check_folder(folder: Path, overwrite: bool, source: Path | None = None) -> None:
    """Refuse now what could not be written at the end."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder for --out")
    if folder.is_dir() and any(folder.iterdir()):
        if not overwrite:
            raise InputError(f"{folder}: is not empty; name another folder, or replace a run with --overwrite")
        if source is not None and source.resolve() == (folder / "keyframes").resolve():
            raise InputError(f"{folder}: its keyframes are this run's source; name another folder for --out")
        if foreign := sorted(filter(_RUN_FILE.fullmatch, _files(folder) - _earlier_files(folder))):
            raise InputError(f"{folder / foreign[0]}: no earlier run wrote it; move it, or name another folder")
    make_writable(folder)


def make_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; name a folder that can be written to") from error


@contextmanager
def replacing_run(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder. Only when it has been filled do its files replace those of the earlier run."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        scratch = Path(name)
        yield scratch
        written = sorted(_files(scratch) | {MANIFEST})
        (scratch / MANIFEST).write_text("\n".join(written) + "\n")
        for stale in _earlier_files(folder).difference(written):
            (folder / stale).unlink(missing_ok=True)
            with suppress(OSError):
                (folder / stale).parent.rmdir()
        for relative in written:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (scratch / relative).replace(folder / relative)
