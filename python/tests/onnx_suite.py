"""ONNX's own backend tests, through `ringfold run --backend clear`.

Each case runs in up to three forms:

  first   the first input is encrypted, and the others are initializers
  floats  every float input is encrypted, where that differs from `first`
  folded  every input is an initializer, so that constant folding does the work

A run is right, refused (status 1 with a message), wrong or crashed. A case is wrong or crashed if
any form is, and the exit status is then 1. Otherwise it is right if an encrypted form is.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import model as model_cases
from onnx.backend.test.case import node as node_cases

RINGFOLD = os.environ.get("RINGFOLD_BIN", "ringfold")
CRASHED, WRONG, RIGHT, REFUSED = "crashed", "wrong", "right", "refused"
FOLDED_ONLY, SKIPPED = "folded only", "skipped"
# A case counts as the first of these that one of its forms gave.
VERDICTS = [CRASHED, WRONG, RIGHT, FOLDED_ONLY, REFUSED, SKIPPED]
PATIENCE_SECONDS = 60


@dataclass
class Case:
    """A model with its inputs and results. What is not a tensor of real numbers is None."""

    name: str
    model: onnx.ModelProto
    inputs: list[Any]
    expected: list[Any]


@dataclass
class Run:
    """How one form of a case ended."""

    case: str
    form: str
    verdict: str
    reason: str

    def __str__(self) -> str:
        return f"{self.verdict} {self.case} [{self.form}] {self.reason}"


def _array(value: object) -> np.ndarray | None:
    if isinstance(value, TensorProto):
        value = numpy_helper.to_array(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSUc":
        return np.asarray(value)
    return None


def cases(stored: Path | None = None) -> Iterator[Case]:
    """The cases that the package generates, and the PyTorch models under `stored`."""
    for case in [*node_cases.collect_testcases(None), *model_cases.collect_testcases()]:
        if case.model is not None and case.data_sets:
            inputs, expected = ([*map(_array, part)] for part in case.data_sets[0])
            yield Case(case.name, case.model, inputs, expected)
    for path in sorted(stored.glob("pytorch-*/*/model.onnx")) if stored else []:
        files = (sorted(path.parent.glob(f"*_0/{kind}_*.pb")) for kind in ("input", "output"))
        inputs, expected = ([_array(onnx.load_tensor(file)) for file in part] for part in files)
        yield Case(path.parent.name, onnx.load(path), inputs, expected)


def _forms(case: Case) -> Iterator[tuple[str, list[int]]]:
    """The name of each form, and the positions of its encrypted inputs."""
    usable = [i for i, x in enumerate(case.inputs) if x.size and np.isfinite(x.astype(float)).all()]
    floats = [i for i in usable if case.inputs[i].dtype.kind == "f"]
    if 0 in usable:
        yield "first", [0]
    if floats and floats != [0]:
        yield "floats", floats
    yield "folded", []


def _prepared(case: Case, encrypted: list[int]) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model with all inputs but the `encrypted` ones stored in it, and the call for those."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, call = model.graph, {}
    stored = {tensor.name for tensor in graph.initializer}
    declared = [info for info in graph.input if info.name not in stored]
    for index, (info, array) in enumerate(zip(declared, case.inputs, strict=False)):
        if index in encrypted:
            element = info.type.tensor_type.elem_type
            info.CopyFrom(helper.make_tensor_value_info(info.name, element, array.shape))
            call[info.name] = array.astype(float).tolist()
        else:
            graph.initializer.append(numpy_helper.from_array(array, info.name))
    if not encrypted:
        graph.input.append(helper.make_tensor_value_info("unused", TensorProto.FLOAT, [1]))
        call["unused"] = [0.0]
    return model, call


def difference(output: Any, expected: np.ndarray) -> str | None:
    """How `output` differs from `expected`, if by more than that one's own rounding."""
    found = np.array(output, dtype=float)
    if found.shape != expected.shape and (found.size or expected.size):
        return f"shape {found.shape}, not {expected.shape}"
    if expected.dtype.kind in "biu":
        rtol, atol = 0.0, 0.0
    else:
        rtol, atol = (2e-2, 1e-2) if expected.dtype.itemsize <= 2 else (1e-3, 1e-5)
    expected = expected.astype(float).reshape(found.shape)
    agrees = np.isclose(found, expected, rtol, atol)
    return None if agrees.all() else f"{found[~agrees][:3]}, not {expected[~agrees][:3]}"


def _run(model: Path, call: Path, expected: list[np.ndarray]) -> tuple[str, str]:
    """A verdict, and its reason."""
    command = [RINGFOLD, "run", str(model), "--input", str(call), "--backend", "clear", "--json"]
    try:
        done = subprocess.run(
            command, check=False, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return CRASHED, f"no answer in {PATIENCE_SECONDS} s"
    message = done.stderr.strip().partition("\n")[0]
    if done.returncode == 1 and message and "panicked" not in done.stderr:
        return REFUSED, message
    if done.returncode != 0:
        return CRASHED, f"status {done.returncode}: {message}"
    outputs = json.loads(done.stdout)["outputs"]
    if len(outputs) != len(expected):
        return WRONG, f"{len(outputs)} outputs, not {len(expected)}"
    fault = next(filter(None, map(difference, outputs, expected)), None)
    return (WRONG, fault) if fault else (RIGHT, "")


def judge(case: Case, folder: Path) -> tuple[str, list[Run]]:
    """The verdict on `case`, and the runs that led to it. Their models stay in `folder`."""
    if any(array is None for array in [*case.inputs, *case.expected]):
        return SKIPPED, []
    runs = []
    for form, encrypted in _forms(case):
        model, call = _prepared(case, encrypted)
        model_path, call_path = folder / f"{case.name}-{form}.onnx", folder / "call.json"
        onnx.save(model, model_path)
        call_path.write_text(json.dumps(call))
        runs.append(Run(case.name, form, *_run(model_path, call_path, case.expected)))
    verdicts = (
        FOLDED_ONLY if (r.form, r.verdict) == ("folded", RIGHT) else r.verdict for r in runs
    )
    return min(verdicts, key=VERDICTS.index), runs


def failures(runs: Iterable[Run]) -> list[str]:
    return [str(run) for run in runs if run.verdict in (CRASHED, WRONG)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose names match")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every run")
    parser.add_argument("--data", type=Path, help="onnx/backend/test/data of onnx 1.17 or older")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the models")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    by_operator: dict[str, Counter[str]] = defaultdict(Counter)
    all_runs = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for case in cases(options.data):
            if re.search(options.pattern, case.name):
                verdict, runs = judge(case, folder)
                operators = {node.op_type for node in case.model.graph.node}
                by_operator[operators.pop() if len(operators) == 1 else "(several)"][verdict] += 1
                all_runs += runs
    if options.verbose:
        print(*all_runs, sep="\n")
    total = sum(by_operator.values(), Counter[str]())
    for name, counts in [*sorted(by_operator.items()), ("All", total)]:
        print(f"{name:28}", ", ".join(f"{counts[v]} {v}" for v in VERDICTS if counts[v]))
    print("\n".join(failures(all_runs)) or "No case is wrong, and none crashed.")
    return int(bool(failures(all_runs)))


if __name__ == "__main__":
    sys.exit(main())
