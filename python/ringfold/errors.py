"""Ringfold's exceptions. Each is an `Error`; what a user's callback raises passes through as it is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ringfold.reports import ReadinessReport


class Error(Exception):
    """Something that Ringfold refuses. The message names the place, the cause and a fix."""


class InputError(Error, ValueError, TypeError):
    """An argument, an option or a data file that cannot be used."""


class FileError(Error, OSError):
    """A file that cannot be read or written."""


class ParseError(Error, ValueError):
    """Text that is not a Program, a type or an attribute."""


class StructureError(Error, ValueError):
    """A Program that breaks a structural rule."""


class UnsupportedError(Error, NotImplementedError):
    """A valid request for something that is not offered."""


class RangeError(Error, ValueError):
    """A value that is not finite, or that lies outside the range that was planned for it.

    Attributes:
        samples: The indices of the refused samples, if the error refuses any.
        results: What the call would have returned, with NaN in those samples. It is None after
            `encrypt`, and where no sample is named.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.samples: list[int] = []
        self.results: Any = None


class ToleranceError(Error, ValueError):
    """A tolerance that cannot be met."""


class LimitError(Error):
    """A documented limit was passed."""


class KeyMismatchError(Error, ValueError):
    """A key or a ciphertext of other parameters, or of another secret key."""


class ExecutionError(Error, RuntimeError):
    """An operation that failed while it ran."""


class RankLostError(ExecutionError):
    """A rank of a group that is dead, or silent past the time limit. The group is of no more use."""


class ServiceError(Error):
    """A server that refused a request, or that could not be reached.

    Attributes:
        status: The HTTP status, if there was an answer.
        code: The server's name for the cause, such as `bad_token`.
    """

    status: int | None = None
    code: str = ""


class ProgramNotReadyError(Error):
    """A Program that lacks something. `report` lists all of it, where readiness found the fault."""

    report: ReadinessReport | None = None


class IncompatibleKeysError(ProgramNotReadyError, KeyMismatchError):
    """A Program that is not ready because its workspace has keys that do not fit."""


class DeviceError(ExecutionError):
    """A GPU is missing, has too little memory, or has failed."""
