"""Ctrl-C that is neither lost nor lands in the middle of something."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_pressed = threading.Event()


@contextmanager
def _handling(number: int, handler: Callable[[int, object], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def remembering_interrupts() -> Iterator[None]:
    """Imports, finalisers and compilers can swallow a KeyboardInterrupt, or turn it into another error."""

    def interrupt(number: int, _: object) -> None:
        _pressed.set()
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            stack.callback(_pressed.clear)
            stack.enter_context(_handling(signal.SIGINT, interrupt))
        try:
            yield
        except Exception:
            raise_if_interrupted()
            raise


def raise_if_interrupted() -> None:
    """Call it before a step that cannot be undone."""
    if _pressed.is_set():
        raise KeyboardInterrupt


@contextmanager
def deferred_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM only set the event. A second Ctrl-C raises."""

    def defer(number: int, _: object) -> None:
        stop.set()
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)

    with _handling(signal.SIGINT, defer), _handling(signal.SIGTERM, defer):
        raise_if_interrupted()
        yield
