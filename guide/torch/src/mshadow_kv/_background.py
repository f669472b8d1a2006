"""Saves that go on beside training."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

Save = Callable[[Callable[[], None]], None]


def start(saves: Sequence[Save], finish: Callable[[Callable[[], None]], None]) -> Future[None]:
    """Returns once each save has called its argument, or has failed. Another thread then runs
    `finish(wait)`, where `wait()` raises the first failure once all the saves have ended."""
    writing = [_start_one(save) for save in saves]

    def wait() -> None:
        for error in [each.exception() for each in writing]:
            if error is not None:
                raise error

    def end() -> None:
        try:
            finish(wait)
        except Exception as error:  # Nobody need ever ask for the result.
            warnings.warn(f"a save in the background failed: {error}", stacklevel=1)
            raise

    return _on_thread(end)


def _start_one(save: Save) -> Future[None]:
    copied = threading.Event()
    writing = _on_thread(partial(save, copied.set))
    writing.add_done_callback(lambda _: copied.set())
    copied.wait()
    return writing


def _on_thread(work: Callable[[], None]) -> Future[None]:
    """Python waits for the thread before it exits."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=False).start()
    return future
