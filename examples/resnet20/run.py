"""Compiles a trained ResNet-20 as it is, and classifies images encrypted.

Exits with status 1 if a result is further than the tolerance from PyTorch's.
"""

import argparse
import json
import resource
import sys
import time
from pathlib import Path

import torch
from network import load_images, load_network

import ringfold as rf


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="an .npz file of the network's state dictionary")
    parser.add_argument(
        "images", type=Path, help="a CSV file: a label and 3,072 pixels in each row"
    )
    parser.add_argument("--examples", type=int, default=50, help="the first rows, which calibrate")
    parser.add_argument("--skip", type=int, default=0, help="the rows after those to leave out")
    parser.add_argument("--simulate", type=int, default=50, help="the next rows to simulate")
    parser.add_argument("--encrypt", type=int, default=1, help="the next rows to run encrypted")
    parser.add_argument("--tolerance", type=float, default=0.5, help="of any logit")
    parser.add_argument("--backend", choices=["cpu", "cuda", "opencl"], default="cpu")
    parser.add_argument("--memory-limit", help="of the server, such as 8GB")
    parser.add_argument("--no-guard", action="store_true", help="to measure what the guard costs")
    parser.add_argument("--explain", action="store_true", help="print the plan layer by layer")
    return parser.parse_args()


def show(**figures: object) -> None:
    """One line of JSON."""
    print(json.dumps(figures), flush=True)


def main() -> int:
    asked = options()
    network = load_network(asked.weights)
    images, labels = load_images(asked.images)
    first = asked.examples + asked.skip
    examples, images, labels = images[: asked.examples], images[first:], labels[first:]
    expected = network(images)

    start = time.process_time()
    model = rf.compile(
        network,
        examples,
        tolerance=asked.tolerance,
        memory_limit=asked.memory_limit,
        pipeline=rf.default_pipeline().without("place-guard") if asked.no_guard else None,
    )
    show(step="compile", seconds=time.process_time() - start, key_bytes=model.report.key_bytes)
    print(model.explain() if asked.explain else model.report, file=sys.stderr, flush=True)

    errors = []
    if asked.simulate:
        simulated = model.simulate(images[: asked.simulate])
        errors.append(float((simulated - expected[: asked.simulate]).abs().max()))
        show(step="simulate", images=len(simulated), error=errors[-1])
    if asked.encrypt:
        client = model.client()
        server = model.server(client.evaluation_keys, backend=asked.backend)
        for index, image in enumerate(images[: asked.encrypt]):
            encrypted = client.encrypt(image[None])
            start, wall_start = time.process_time(), time.perf_counter()
            encrypted = server.run(encrypted)
            seconds, wall_seconds = time.process_time() - start, time.perf_counter() - wall_start
            logits = client.decrypt(encrypted)[0]
            errors.append(float((logits - expected[index]).abs().max()))
            answer = {"answer": int(torch.argmax(logits)), "label": int(labels[index])}
            show(
                step="image",
                row=first + index,
                seconds=seconds,
                wall_seconds=wall_seconds,
                error=errors[-1],
                **answer,
            )
    # macOS counts in bytes, and Linux in kibibytes.
    unit = 1 if sys.platform == "darwin" else 1024
    show(step="memory", peak_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)
    return int(not all(error <= asked.tolerance for error in errors))


if __name__ == "__main__":
    sys.exit(main())
