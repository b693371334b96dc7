"""Reading the plain data in a pickle. Nothing that the file names is imported or called: stand-ins take its place."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array

MAX_BYTES = 500_000_000


class _Inert(dict):
    """Any class or function, and whatever calling it would have given. It only remembers what it is told."""

    role = ""

    def __new__(cls, *arguments: Any, **_: Any) -> "_Inert":
        made = super().__new__(cls)
        made.arguments, made.state = arguments, None
        return made

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments: Any
        self.state: Any

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)

    def extend(self, items: Any) -> None:
        pass


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {"role": name})


def _numbers(content: Any, kind: _Inert, shape: Any, in_columns: bool) -> Array | None:
    dtype = np.dtype(kind.state[1] + kind.arguments[0]) if kind.arguments[0][0] in "biuf" else None
    if isinstance(content, _Inert):  # the oldest protocols keep bytes as text
        content = content.arguments[0].encode("latin1")
    return None if dtype is None else np.frombuffer(content, dtype).reshape(shape, order="F" if in_columns else "C")


def plain(value: Any) -> Any:
    """The array, number or mapping that a stand-in stands for, if it is one. Lists are resolved too."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if not isinstance(value, _Inert):
        return value
    match value.role, value.arguments:
        case "_reconstruct" | "_create_array", arguments:  # dill hands the state over as an argument
            _, shape, kind, in_columns, content = value.state or arguments[2]
            return _numbers(content, kind, shape, in_columns)
        case "_frombuffer", (content, kind, shape, order, *_):
            return _numbers(content, kind, shape, order == "F")
        case "scalar", (kind, content):
            return _numbers(content, kind, (), False)
    return value


def read_pickle(path: Path) -> Any:
    """Pass what is taken from it through `plain`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
        with path.open("rb") as file:
            return _Reader(file).load()
    except Exception as error:  # a damaged pickle raises anything
        raise InputError(f"{path}: not a readable pickle ({error!r}); download it again") from error
