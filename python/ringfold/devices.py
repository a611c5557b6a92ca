"""The back ends that evaluate on ciphertexts."""

import sys
from pathlib import Path

from ringfold import _core

BACKENDS = ("cpu", "cuda", "opencl")


def limit_device_memory(backend: str, limit: int | str | None) -> None:
    """Keeps all that this process holds on a GPU within `limit`: bytes, or a size such as `"8GB"`.

    What does not fit waits on the host. `None` allows most of the free memory, as at the start.

    Raises:
        DeviceError: The back end cannot be used.
    """
    _core.limit_device_memory(backend, None if limit is None else str(limit))


def _nvrtc_folders() -> list[Path]:
    """Where the packages of NVRTC 13 and 12 put their libraries, if they are installed."""
    places = [
        Path(root, "nvidia", part, "lib") for part in ("cu13", "cuda_nvrtc") for root in sys.path
    ]
    return [place for place in places if place.is_absolute() and place.is_dir()]
