"""One line on a terminal, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.5
_BAR_WIDTH = 20


@contextmanager
def progress(task: str, total: int = 1) -> Iterator[Callable[..., None]]:
    """Shows a bar for `task` on standard error, if that is a terminal, and clears it at the end.

    It gives a function that takes how much of `total` is done, and perhaps the name of a step.
    """
    stream, ended, finished, step = sys.stderr, threading.Event(), 0.0, ""

    def update(done: float, name: str = "") -> None:
        nonlocal finished, step
        finished, step = done, name

    def show() -> None:
        start, width = time.monotonic(), 0
        while not ended.wait(_REFRESH_SECONDS if width else _DELAY_SECONDS):
            bar = "#" * int(_BAR_WIDTH * finished / max(total, 1))
            where = f" {finished:.0f} of {total}," if total > 1 else f" {step}," if step else ""
            line = f"ringfold: {task} [{bar:{_BAR_WIDTH}}]{where} {time.monotonic() - start:.0f} s"
            width = max(width, len(line))
            print(f"\r{line:{width}}", end="", file=stream, flush=True)
        if width:
            print(f"\r{' ' * width}\r", end="", file=stream, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    if stream is not None and stream.isatty():
        thread.start()
    try:
        yield update
    finally:
        ended.set()
        if thread.is_alive():
            thread.join()
