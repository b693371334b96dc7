"""Putting a run's files into a folder without harming anything else in it."""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from objslam.errors import InputError

MANIFEST, MAP, CHECKPOINTS = "written.txt", "map.json", ".checkpoints"
IN_PLAIN_SIGHT = {MAP, "trajectory.txt", "stats.json", "config.json"}  # of a checkpoint
READERS_GRACE = 1.0  # seconds
_RUN_FILE = re.compile(
    r"(written|trajectory)\.txt|report\.html|touches\.csv|(map|stats|config|grasps)\.json|objects/\d+\.(ply|safetensors)"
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


def link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:  # FAT and some network drives have no links
        shutil.copyfile(source, target)


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing_run(folder: Path, final: bool) -> Iterator[Path]:
    """Yield a new folder to fill. Whenever this is cut short, map.json leads to a whole run, the old or the new.

    It is first pointed at that folder, which is all that a checkpoint needs. A final run's files then follow.
    """
    root = folder / CHECKPOINTS
    scratch, pointed_at = root / str(time.time_ns()), False
    try:
        scratch.mkdir(parents=True)
        earlier = sorted(set(root.iterdir()) - {scratch})

        def put(name: str, text: str | None = None) -> None:
            partial = scratch / "partial"
            link(scratch / name, partial) if text is None else partial.write_text(text)
            if earlier or not final:  # a robot's power gets cut
                _flush(partial)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            partial.replace(folder / name)

        yield scratch
        written, old = _files(scratch), _earlier_files(folder)
        for name in written if earlier or not final else ():
            _flush(scratch / name)
        shown = (written if final else IN_PLAIN_SIGHT) | {MANIFEST}
        put(MANIFEST, "\n".join(sorted(shown | old)) + "\n")
        put(MAP, _pointing_into(scratch))
        pointed_at = True
        for name in sorted(shown - {MAP, MANIFEST}):
            put(name)
        if final:
            for stale in old - shown:
                (folder / stale).unlink(missing_ok=True)
                with suppress(OSError):
                    (folder / stale).parent.rmdir()
            put(MANIFEST, "\n".join(sorted(shown)) + "\n")
            put(MAP)
            time.sleep(READERS_GRACE * bool(earlier))
        for each in [root] if final else earlier[:-1]:
            shutil.rmtree(each, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; make room there, or name another folder") from error
    finally:
        if not pointed_at:
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):
                root.rmdir()


def add_to_run(folder: Path, texts: dict[str, str]) -> None:
    """Files that describe the present map, and go when it is replaced."""
    known = _earlier_files(folder)
    if foreign := [name for name in texts if (folder / name).exists() and name not in known]:
        raise InputError(f"{folder / foreign[0]}: no earlier run wrote it; move it")
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            for name, text in ({MANIFEST: "\n".join(sorted(known | set(texts))) + "\n"} | texts).items():
                Path(scratch, name).write_text(text, encoding="utf-8", errors="replace")
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; write the grasps elsewhere with --out") from error


def _pointing_into(checkpoint: Path) -> str:
    document, prefix = json.loads((checkpoint / MAP).read_bytes()), f"{CHECKPOINTS}/{checkpoint.name}"
    for entry in document["objects"]:
        entry |= {key: f"{prefix}/{entry[key]}" for key in ("mesh", "field")}
    return json.dumps(document | {"checkpoint": prefix}, indent=1)
