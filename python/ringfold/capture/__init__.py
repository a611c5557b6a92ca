"""Turns PyTorch modules and Python functions into Programs.

Both tracers record on a `Tape`, through `Traced` values, and `comparison` then checks the Program
against the source itself. Only the `torch_*` modules import torch, and nothing imports them until
a source needs it.
"""

from ringfold.capture.declarations import InputSpec, encrypted, message, plaintext, static
from ringfold.capture.result import CaptureResult, trace
from ringfold.capture.scalar_functions import Elementwise, elementwise

__all__ = [
    "CaptureResult",
    "Elementwise",
    "InputSpec",
    "elementwise",
    "encrypted",
    "message",
    "plaintext",
    "static",
    "trace",
]
