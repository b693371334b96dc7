"""Running kernels side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def on_both_cores(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """For independent work that spends most of its time in kernels, which let go of the GIL."""
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(function, items))
