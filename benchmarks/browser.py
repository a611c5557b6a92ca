"""Measures the npm package: the size of its WebAssembly, and the digits model in Chromium.

Run `scripts/npm-package` first. Each round has a new browser and a new `ringfold serve`. A browser
tells no processor time, so each figure is the lowest wall time of any round. SEAL's lowest time
turns it into reference seconds (see `real_sizes.py`). It exits with status 1 if a result is wrong
or a goal is missed.
"""

import argparse
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from comparison.install import LIBRARIES
from comparison.turns import Worker
from real_sizes import reference_factor

import ringfold as rf

ROOT = Path(__file__).resolve().parents[1]
DIGITS = ROOT / "examples" / "digits"
WASM = ROOT / "js" / "dist" / "wasm" / "ringfold_bg.wasm"
GOALS = {"gzip_mb": 1.5, "keys_s": 2, "first_encrypt_s": 0.1, "encrypt_s": 0.1, "error_share": 1}


def measure(file: Path, row: list[float], seal: Worker) -> dict[str, float]:
    command = ["node", str(ROOT / "js" / "tests" / "times.js"), str(file), json.dumps(row)]
    times = json.loads(subprocess.check_output(command))
    (first, *later), model = times["runs"], rf.load(file)
    errors = np.array([run["result"] for run in times["runs"]]) - model.reference([row])
    return {
        "factor": reference_factor(seal),
        "connect_s": times["connect"],
        "keys_s": first["keys"],
        "first_encrypt_s": first["encrypt"],
        "encrypt_s": statistics.median(run["encrypt"] for run in later),
        "decrypt_s": statistics.median(run["decrypt"] for run in later),
        "error_share": float(np.abs(errors).max()) / model.report.tolerance,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="the best of so many is given")
    parser.add_argument("--seal-python", help="an interpreter that has seal-python")
    options = parser.parse_args()
    if not WASM.is_file():
        parser.error("there is no npm package; run scripts/npm-package")
    for variable, program in {"RINGFOLD_CHROMIUM": "chromium", "RINGFOLD_BIN": "ringfold"}.items():
        if not os.environ.setdefault(variable, shutil.which(program) or ""):
            parser.error(f"{program} is not on the path, and {variable} is not set")
    python = options.seal_python or LIBRARIES.python(Path.home() / ".cache" / "ringfold-peers")
    rows = np.loadtxt(DIGITS / "test.csv", delimiter=",")
    with (
        tempfile.TemporaryDirectory() as folder,
        Worker("SEAL", python, "seal_side.py", 14, 7, 40) as seal,
    ):
        file = Path(folder, "digits.rf")
        rf.compile(DIGITS / "model.mlir", rows).save(file)
        seal.wait_until_ready()
        rounds = [measure(file, row.tolist(), seal) for row in rows[: options.rounds]]
    module = WASM.read_bytes()
    figures = {"wasm_mb": len(module) / 1e6, "gzip_mb": len(gzip.compress(module)) / 1e6}
    figures |= {key: max(own[key] for own in rounds) for key in ("factor", "error_share")}
    for key in rounds[0]:
        figures.setdefault(key, min(own[key] for own in rounds) * figures["factor"])
    print(*(f"{key}={value:.3g}" for key, value in figures.items()))
    misses = [f"{key} passes {most}" for key, most in GOALS.items() if not figures[key] <= most]
    print(*misses, sep="\n", file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
