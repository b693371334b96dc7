"""Where a run in progress is written, so that the map that it will replace stays until it is finished."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from objslam.core.files import locked
from objslam.io.run_folder import MAP, check_folder, make_writable


@contextmanager
def claimed(folder: Path, overwrite: bool, source: Path | None = None) -> Iterator[None]:
    """Make the folder, and keep other writers out of it."""
    if not folder.exists():
        make_writable(folder)
    with locked(folder):
        check_folder(folder, overwrite, source)
        yield


@contextmanager
def unfinished_in(folder: Path) -> Iterator[Path]:
    """The place for checkpoints and a run cut short: the claimed folder, or a new one in it if it holds a map."""
    if not (folder / MAP).exists():
        yield folder
        return
    names = ("unfinished" if number == 1 else f"unfinished-{number}" for number in count(1))
    beside = next(folder / name for name in names if not (folder / name).exists())
    with claimed(beside, overwrite=False):
        try:
            yield beside
        finally:
            with suppress(OSError):
                beside.rmdir()
