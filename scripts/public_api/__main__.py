"""Compares the public interfaces with their snapshots in api/. RINGFOLD_BLESS=1 records additions."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

from public_api import command_line, python, rust, rustdoc, snapshot

ROOT = Path(__file__).resolve().parents[2]


def _rust(recorded: set[str]) -> snapshot.Interface:
    return rust.interface(rustdoc.crates(ROOT, "ringfold"), "ringfold", recorded)


def _python(recorded: set[str]) -> snapshot.Interface:
    return python.interface(importlib.import_module("ringfold"), recorded)


def _command_line(_: set[str]) -> snapshot.Interface:
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "ringfold"
    return command_line.interface([os.environ.get("RINGFOLD_BIN", str(built))], "ringfold")


PARTS: dict[str, Callable[[set[str]], snapshot.Interface]] = {
    "rust": _rust,
    "python": _python,
    "command-line": _command_line,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/api", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="one part; may be repeated")
    parser.add_argument(
        "--accept-removals",
        action="store_true",
        help="record removals and incompatible changes too, which break users' code",
    )
    options = parser.parse_args()
    bless = os.environ.get("RINGFOLD_BLESS") == "1"
    held = []
    for part in options.only or PARTS:
        path = ROOT / "api" / f"{part}.txt"
        found = PARTS[part]({name for name, _ in snapshot.read(path)})
        held.append(snapshot.hold(path, found, bless=bless, accept=options.accept_removals))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
