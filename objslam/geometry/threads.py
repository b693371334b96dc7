"""Running kernels side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def on_both_cores[Item, Answer](function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """For independent work that spends most of its time in kernels, which let go of the GIL."""
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(function, items))
