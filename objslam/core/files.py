"""Writing files so that a failure, or another writer, harms nothing."""

import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from safetensors import SafetensorError

from objslam.core.interrupts import raise_if_interrupted
from objslam.errors import InputError

_locks: set[tuple[int, Path]] = set()  # by thread


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """A full disk, or any other refusal, becomes one line."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{place}: {cause}; make room there, or name another place") from error


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a path of the same name to write. `path` keeps its old content until that is whole."""
    with writing_to(path):
        if path.exists() and not path.is_file():  # a pipe or a device
            yield path
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            yield (partial := Path(scratch, path.name))
            if target.exists():
                shutil.copymode(target, partial)
                flush(partial)
            raise_if_interrupted()
            partial.replace(target)


def replace_bytes(path: Path, content: bytes) -> None:
    with replacing_file(path) as partial:
        partial.write_bytes(content)


@contextmanager
def locked(folder: Path, cure: str = "wait for it to end, or name another folder") -> Iterator[None]:
    """Be the only writer of the folder, if there is one. The lock is the kernel's, so it dies with its process."""
    key = threading.get_ident(), folder.resolve()
    with ExitStack() as stack:
        if key not in _locks and folder.is_dir():
            try:
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child would keep it
            except BlockingIOError:
                raise InputError(f"{folder}: another objslam is writing there; {cure}") from None
            except OSError:  # some network drives have no locks
                pass
            _locks.add(key)
            stack.callback(_locks.remove, key)
        yield
