"""The array type and the compiler settings that all kernels share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function. Its input must be finite: fast maths ignores NaN and infinity."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inner_kernel(function: Function) -> Function:
    """Compile a function that kernels call per sample. It cannot allocate, which spares it reference counting."""
    return cast(Function, numba.njit(**_OPTIONS, _nrt=False)(function))
