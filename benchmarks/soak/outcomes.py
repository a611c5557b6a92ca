"""What one plan showed, and the JSON-lines file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

KINDS = ("example", "held-out", "special", "near tie", "odd", "neighbour")
RIGHT, WRONG = "right", "wrong"
OUT_OF_BOUNDS, REFUSED = "refused at encryption", "refused at decryption"
VERDICTS = (RIGHT, OUT_OF_BOUNDS, REFUSED, WRONG)


@dataclass
class LayerErrors:
    """The sums of one layer's squared errors over a plan's debug runs."""

    name: str
    values: int = 0
    measured: float = 0.0
    simulated: float = 0.0

    @property
    def ratio(self) -> float:
        """The measured RMS error over the simulated one."""
        if self.simulated == 0:
            return float("inf") if self.measured else 1.0
        return float((self.measured / self.simulated) ** 0.5)


@dataclass
class Outcome:
    """The record of one plan.

    Attributes:
        examples: How many the compiler saw.
        report: The model's report. It is empty unless the plan compiled.
        refusal: Why it did not compile.
        crash: What ended it early: an unexpected exception, a dead process or the time limit.
        counts: The rows, by kind and then by verdict.
        misses: A line for each of the first wrong results.
    """

    family: str
    number: int
    case: str = ""
    seconds: float = 0.0
    examples: int = 0
    report: dict[str, Any] = field(default_factory=dict)
    refusal: str | None = None
    crash: str | None = None
    counts: dict[str, dict[str, int]] = field(
        default_factory=lambda: {kind: dict.fromkeys(VERDICTS, 0) for kind in KINDS}
    )
    misses: list[str] = field(default_factory=list)
    layers: list[LayerErrors] = field(default_factory=list)

    def count(self, *verdicts: str, kinds: tuple[str, ...] = KINDS) -> int:
        """The rows of `kinds` that had one of `verdicts`."""
        return sum(self.counts[kind][verdict] for kind in kinds for verdict in verdicts)

    def append_to(self, path: Path) -> None:
        """Adds this as a line."""
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(self)) + "\n")


def resume(path: Path) -> list[Outcome]:
    """The outcomes in the file, which may be missing. A line that was cut short is removed."""
    with path.open("a+b") as file:
        file.seek(0)
        text = file.read()
        whole = text[: text.rfind(b"\n") + 1]
        file.truncate(len(whole))
    records = map(json.loads, whole.splitlines())
    return [
        Outcome(**record | {"layers": [LayerErrors(**layer) for layer in record["layers"]]})
        for record in records
    ]
