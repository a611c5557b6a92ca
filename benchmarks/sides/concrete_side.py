"""Concrete ML's XGBoost on the breast-cancer data, at 6 bits: the server's time for one row."""

import time
from typing import Any

import numpy as np
from concrete.ml.sklearn import XGBClassifier
from harness import precision, serve
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split


def main() -> None:
    data = load_breast_cancer(return_X_y=True)
    rows, held_out, labels, _ = train_test_split(*data, random_state=0)
    # These are XGBoost's own defaults, which Concrete ML lowers.
    quantized = XGBClassifier(n_bits=6, n_estimators=100, max_depth=6, n_jobs=1)
    quantized, source = quantized.fit_benchmark(rows, labels, random_state=0)
    circuit = quantized.compile(rows)
    circuit.keygen()
    row = quantized.quantize_input(held_out[:1])
    request = circuit.encrypt(row)

    def answer() -> list[dict[str, Any]]:
        start = time.process_time()
        reply = circuit.run(request)
        ms = 1e3 * (time.process_time() - start)
        errors = circuit.decrypt(reply) - circuit.simulate(row)
        return [{"operation": "xgboost", "ms": ms, **precision(errors)}]

    error = np.abs(quantized.predict_proba(held_out) - source.predict_proba(held_out)).max()
    key_bytes = circuit.size_of_bootstrap_keys + circuit.size_of_keyswitch_keys
    serve({"concrete_error": float(error), "concrete_keys_mb": key_bytes / 1e6}, answer)


if __name__ == "__main__":
    main()
