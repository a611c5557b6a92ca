"""Puts back the attributes of the modules that a trace runs.

A module that caches a tensor on its first call would otherwise keep one that holds no numbers.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn.modules.module import register_module_forward_pre_hook


@contextmanager
def restoring_modules(owner: torch.nn.Module | None) -> Iterator[None]:
    """Restores `owner`, and every other module that this thread calls, with their dicts and lists."""
    thread = threading.get_ident()
    saved: dict[int, tuple[Any, Any]] = {}
    tensors: set[int] = set()

    def save(module: torch.nn.Module, args: object = None) -> None:
        if threading.get_ident() == thread and id(vars(module)) not in saved:
            tensors.update([id(module._parameters), id(module._buffers)])
            for holder in [vars(module), *vars(module).values()]:
                if type(holder) in (dict, list):
                    saved.setdefault(id(holder), (holder, holder.copy()))

    for module in owner.modules() if owner is not None else ():
        save(module)

    def is_restored(holder: Any) -> bool:
        """`functional_call` swaps a module's tensors around the call, and swaps them back itself."""
        return id(holder) not in tensors or any(map(is_fake, holder.values()))

    try:
        with register_module_forward_pre_hook(save):
            yield
    finally:
        for holder, items in saved.values():
            if isinstance(holder, list):
                holder[:] = items
            elif is_restored(holder):
                for key in holder.keys() - items.keys():
                    del holder[key]
                holder.update(items)
