"""One step of `real_sizes.py`, in a process of its own so that its memory is its own.

It works on the files in a folder, and prints its figures as one line of JSON.
"""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import ringfold as rf


def peak_gb() -> float:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def compile_case(folder: Path, name: str, images: str) -> dict[str, Any]:
    # The server's memory must not count PyTorch's.
    import models
    import torch

    torch.manual_seed(0)
    case = models.cases(Path(images))[name]()
    start = time.process_time()
    model = rf.compile(case.source, case.examples, tolerance=case.tolerance)
    figures = {"compile_s": time.process_time() - start, "compile_gb": peak_gb()}
    model.save(folder / "model.rf")
    np.savez(folder / "call.npz", *(np.asarray(argument) for argument in case.unseen))
    np.save(folder / "expected.npy", case.expected())
    if case.weight_bytes:
        figures["file_share"] = (folder / "model.rf").stat().st_size / case.weight_bytes
    return figures | {"report": model.report.to_dict()}


def encrypt(folder: Path) -> dict[str, Any]:
    client = rf.load_client(folder / "model.client.json")
    client.secret_key.save(folder / "secret.key")
    client.evaluation_keys.save(folder / "eval.keys")
    client.encrypt(*np.load(folder / "call.npz").values()).save(folder / "x.ct")
    return {}


def serve(folder: Path) -> dict[str, Any]:
    model = rf.Model.load(folder / "model.rf")
    server = model.server(folder / "eval.keys")
    arguments = rf.Encrypted.load(folder / "x.ct")
    for _ in range(1 if model.report.bootstraps else 2):
        start = time.process_time()
        results = server.run(arguments)
        seconds = time.process_time() - start
    results.save(folder / "y.ct")
    return {"run_s": seconds, "run_gb": peak_gb()}


def decrypt(folder: Path) -> dict[str, Any]:
    client = rf.load_client(folder / "model.client.json", rf.SecretKey.load(folder / "secret.key"))
    found = np.asarray(client.decrypt(rf.Encrypted.load(folder / "y.ct")))
    return {"error": float(np.abs(found - np.load(folder / "expected.npy")).max())}


if __name__ == "__main__":
    step, place, *others = sys.argv[1:]
    if step == "compile":
        print(json.dumps(compile_case(Path(place), *others)))
    else:
        print(
            json.dumps({"encrypt": encrypt, "serve": serve, "decrypt": decrypt}[step](Path(place)))
        )
