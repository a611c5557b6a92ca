"""What passes, analyses and the readiness check tell. All of it is plain, frozen data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ringfold._core import Location, Program, Type, Value


def _placed(location: Location | None, text: str) -> str:
    return text if location is None else f"{location}: {text}"


@dataclass(frozen=True)
class PassStats:
    """How many matches a pass rewrote, and how many it left alone."""

    changed: int = 0
    skipped: int = 0

    @property
    def matched(self) -> int:
        """All matches."""
        return self.changed + self.skipped


@dataclass(frozen=True)
class Diagnostic:
    """A remark of a pass. A fault is not a remark: the pass raises it."""

    message: str
    severity: Literal["note", "warning"] = "note"
    location: Location | None = None

    def __str__(self) -> str:
        return _placed(self.location, f"{self.severity}: {self.message}")


@dataclass(frozen=True)
class DecisionRecord:
    """One choice of a pass, and why it was made."""

    subject: str
    choice: str
    reason: str
    location: Location | None = None

    def __str__(self) -> str:
        return _placed(self.location, f"{self.subject}: {self.choice}, because {self.reason}")


@dataclass(frozen=True)
class PassResult:
    """What a pass returns. Without a `program`, the compilation's own goes on, with its edits."""

    program: Program | None = None
    stats: PassStats = PassStats()
    diagnostics: tuple[Diagnostic | str, ...] = ()
    decisions: tuple[DecisionRecord, ...] = ()

    @classmethod
    def unchanged(cls, program: Program | None = None) -> PassResult:
        """The result of a pass that rewrote nothing."""
        return cls(program)

    @classmethod
    def changed(cls, count: int, program: Program | None = None) -> PassResult:
        """The result of a pass that rewrote `count` matches."""
        return cls(program, PassStats(count))


@dataclass(frozen=True)
class PassReport:
    """A pipeline's record of one pass."""

    name: str
    stats: PassStats
    diagnostics: tuple[Diagnostic, ...]
    decisions: tuple[DecisionRecord, ...]
    operations_before: int
    operations_after: int
    seconds: float

    def __str__(self) -> str:
        counts = (
            f"{self.name}: {self.stats.changed} changed, {self.stats.skipped} skipped, "
            f"{self.operations_before} -> {self.operations_after} operations"
        )
        return "\n  ".join([counts, *map(str, self.diagnostics), *map(str, self.decisions)])


@dataclass(frozen=True)
class ReadinessDiagnostic:
    """One reason why a Program cannot run, or a warning. `code` is as in "missing-handler"."""

    code: str
    severity: Literal["error", "warning"]
    message: str
    subject: str | None
    location: Location | None

    def __str__(self) -> str:
        return _placed(self.location, f"{self.severity}: {self.message} [{self.code}]")


@dataclass(frozen=True)
class ReadinessReport:
    """Whether an entry function can run with a workspace, and if not, every reason."""

    entry: str
    runnable: bool
    diagnostics: tuple[ReadinessDiagnostic, ...]

    def has(self, code: str) -> bool:
        """Whether a diagnostic has `code`."""
        return any(diagnostic.code == code for diagnostic in self.diagnostics)

    def __bool__(self) -> bool:
        return self.runnable

    def __str__(self) -> str:
        verdict = f"@{self.entry} is {'ready' if self.runnable else 'not ready'} to run"
        return "\n".join([verdict, *map(str, self.diagnostics)])


@dataclass(frozen=True)
class Inventory:
    """What a whole Program holds. `unregistered` names the operations that have no spec."""

    operation_counts: dict[str, int]
    dialects: frozenset[str]
    unregistered: frozenset[str]
    functions: tuple[str, ...]


@dataclass(frozen=True)
class ValueState:
    """The recorded facts of one value. `metadata` is the dictionary of its type."""

    value: Value
    name: str | None
    type: Type
    role: str | None
    metadata: dict[str, Any]


@dataclass(frozen=True)
class KeyRequirements:
    """The evaluation keys of an entry. `Engine.evaluation_keys` makes all but the `switch_keys`."""

    rotation_steps: tuple[int, ...] = ()
    relinearization: bool = False
    conjugation: bool = False
    switch_keys: frozenset[str] = frozenset()
    unresolved: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class Requirements:
    """All that an entry asks of its surroundings, with every function that it reaches."""

    functions: tuple[str, ...]
    operations: frozenset[str]
    materials: frozenset[str]
    resources: frozenset[str]
    torch_targets: frozenset[str]
    keys: KeyRequirements
    malformed: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Layer:
    """The work of one place in the source.

    `level` is what is left after it, `error` the largest simulated one, and `measured_error` the
    largest that a debug run decrypted. `sources` are the positions of the layers that feed it.

    A debug run also gives the root mean square of the errors, decrypted and simulated, over the
    same `measured_values` slots. The simulated one is `None` if noise carries a value out of range.
    """

    location: Location | None
    operations: tuple[str, ...]
    layout: str
    level: int
    range: tuple[float, float]
    error: float
    measured_error: float | None
    seconds: float
    rotations: int
    sources: tuple[int, ...]
    measured_rms_error: float | None = None
    simulated_rms_error: float | None = None
    measured_values: int = 0


class Timing(NamedTuple):
    """How often something ran, and for how long in all."""

    runs: int
    seconds: float
