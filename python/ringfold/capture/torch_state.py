"""Puts back the attributes of the modules that a trace runs.

A module that caches a tensor on its first call would otherwise keep one that holds no numbers.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook


@contextmanager
def restoring_modules(owner: torch.nn.Module | None) -> Iterator[None]:
    """Restores `owner`, and every other module that this thread calls, with their dicts and lists."""
    thread = threading.get_ident()
    saved: dict[int, tuple[Any, Any]] = {}

    def save(module: torch.nn.Module, args: object = None) -> None:
        if threading.get_ident() == thread and id(vars(module)) not in saved:
            for holder in [vars(module), *vars(module).values()]:
                if type(holder) in (dict, list):
                    saved.setdefault(id(holder), (holder, holder.copy()))

    for module in owner.modules() if owner is not None else ():
        save(module)
    try:
        with register_module_forward_pre_hook(save):
            yield
    finally:
        for holder, items in saved.values():
            if isinstance(holder, list):
                holder[:] = items
            else:
                for key in holder.keys() - items.keys():
                    del holder[key]
                holder.update(items)
