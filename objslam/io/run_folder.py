"""Putting a run's files into a folder without harming anything else in it."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from objslam.core.files import flush, locked, replacing_file, writing_to
from objslam.core.interrupts import raise_if_interrupted
from objslam.errors import InputError

MANIFEST, MAP, CHECKPOINTS = "written.txt", "map.json", ".checkpoints"
IN_PLAIN_SIGHT = {MAP, "trajectory.txt", "stats.json", "config.json"}  # of a checkpoint
ABOUT_THE_MAP = {"grasps.json", "report.html", "track.txt", "track.jsonl"}  # they must never lie beside another map
PARTIAL, STAMP_DIGITS = "partial", 19
READERS_GRACE = 1.0  # seconds
_RUN_FILE = re.compile(
    r"(written|track|trajectory(-\d+)?)\.txt|report\.html|track\.jsonl|touches\.csv|(map|stats|config|grasps|events)\.json"
    r"|background\.safetensors|objects/\d+\.(ply|safetensors)"
    r"|keyframes/((rgb|depth|masks)/\d{6}\.(png|json)|(cam_K|poses|timestamps)\.txt|cameras\.json)"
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
    raise_if_interrupted()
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


def _remove(folder: Path, names: Iterable[str]) -> None:
    """Those files, and the folders within `folder` that they leave empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()


def _checkpoints(folder: Path) -> set[Path]:
    return {path for path in folder.glob(f"{CHECKPOINTS}/{'[0-9]' * STAMP_DIGITS}") if not path.is_symlink()}


def _checkpoint_in_use(folder: Path) -> Path | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        return folder / json.loads((folder / MAP).read_bytes())["checkpoint"]
    return None


def _remove_checkpoints(folder: Path, checkpoints: set[Path]) -> None:
    """Whatever else someone has put among them stays."""
    for each in checkpoints:
        with suppress(OSError):
            _remove(each, [*filter(_RUN_FILE.fullmatch, _files(each)), PARTIAL])
            for inner in [*sorted(each.rglob("*"), reverse=True), each]:
                inner.rmdir()
    with suppress(OSError):
        (folder / CHECKPOINTS).rmdir()


def remove_run(folder: Path) -> None:
    """Remove what runs wrote there, and nothing else."""
    with writing_to(folder):
        _remove(folder, [MAP, *_earlier_files(folder) - {MANIFEST}, MANIFEST])
        _remove_checkpoints(folder, _checkpoints(folder))


@contextmanager
def replacing_run(folder: Path, final: bool) -> Iterator[Path]:
    """Yield a new folder to fill. Whenever this is cut short, map.json leads to a whole run, the old or the new.

    It is first pointed at that folder, which is all that a checkpoint needs. A final run's files then follow. The
    caller, or the process that it works for, holds the folder's lock.
    """
    scratch = folder / CHECKPOINTS / f"{time.time_ns():0{STAMP_DIGITS}d}"
    durable = not final or (folder / MAP).exists()  # a robot's power gets cut

    def put(name: str, text: str | None = None) -> None:
        partial = scratch / PARTIAL
        link(scratch / name, partial) if text is None else partial.write_text(text)
        if durable:
            flush(partial)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        partial.replace(folder / name)

    with writing_to(folder):
        being_read = _checkpoint_in_use(folder)
        try:
            scratch.mkdir(parents=True)
            yield scratch
            written, old = _files(scratch), _earlier_files(folder)
            for name in written if durable else ():
                flush(scratch / name)
            shown = (written if final else IN_PLAIN_SIGHT) | {MANIFEST}
            raise_if_interrupted()
            put(MANIFEST, _listing(shown | old))
            _remove(folder, old & ABOUT_THE_MAP)
            put(MAP, _pointing_into(scratch))
            for name in sorted(shown - {MAP, MANIFEST}):
                put(name)
            _remove(folder, old - shown)
            put(MANIFEST, _listing(shown))
            if final:
                put(MAP)
                time.sleep(READERS_GRACE * bool(being_read))
        finally:
            if (in_use := _checkpoint_in_use(folder)) != scratch:
                shutil.rmtree(scratch, ignore_errors=True)
            needed = {in_use, being_read} if in_use else set()
            _remove_checkpoints(folder, _checkpoints(folder) - needed)


def _listing(names: set[str]) -> str:
    return "\n".join(sorted(names)) + "\n"


def add_to_run(folder: Path, texts: dict[str, str]) -> None:
    """Files that describe the present map, and go when it is replaced."""
    with locked(folder):
        known = _earlier_files(folder)
        if foreign := [name for name in texts if (folder / name).exists() and name not in known]:
            raise InputError(f"{folder / foreign[0]}: no earlier run wrote it; move it")
        for name, text in ({MANIFEST: _listing(known | set(texts))} | texts).items():
            with replacing_file(folder / name) as partial:
                partial.write_text(text, encoding="utf-8", errors="replace")


def _pointing_into(checkpoint: Path) -> str:
    document, prefix = json.loads((checkpoint / MAP).read_bytes()), f"{CHECKPOINTS}/{checkpoint.name}"
    for entry in document["objects"]:
        entry |= {key: f"{prefix}/{entry[key]}" for key in ("mesh", "field")}
    return json.dumps(document | {"checkpoint": prefix, "background": f"{prefix}/{document['background']}"}, indent=1)
