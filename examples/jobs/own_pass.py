"""Two passes of your own: one teaches the compiler an operation, and one changes the model."""

import numpy as np

import ringfold as rf

rng = np.random.default_rng(0)


def lower_sort(op: rf.ir.Operation, builder: rf.ir.Builder) -> rf.ir.Value | None:
    """A rule: sorting pairs is taking each one's least and greatest."""
    if op.attributes.get("fhelium.call.target") != "numpy.sort":
        return None
    shape = op.operands[0].type.shape
    if shape is None or shape[-1] != 2:
        return None
    over_pairs = {"axes": [-1], "keepdims": True}
    ends = [
        builder.value(f"ringfold_tensor.{end}", op.operands, attributes=over_pairs)
        for end in ("min", "max")
    ]
    return builder.value("ringfold_tensor.concatenate", ends, attributes={"axis": -1})


# A pass that keeps the meaning goes into the pipeline: before `calibrate`, it sees the source.
pairs = rng.uniform(-1, 1, (64, 2))
pipeline = rf.default_pipeline().insert_before("calibrate", lower_sort)
model = rf.compile(lambda x: np.sort(x), list(pairs), pipeline=pipeline, tolerance=0.05)
np.testing.assert_allclose(model.run([0.7, -0.4]), [-0.4, 0.7], rtol=0, atol=0.05)


def prune(compilation: rf.Compilation) -> int:
    """A pass over the weights: it zeroes the small ones, and returns how many."""
    count = 0
    for symbol, weight in compilation.material_bindings.items():
        is_small = np.abs(weight) < 0.2
        compilation.material_bindings[symbol] = np.where(is_small, 0, weight)
        count += int(is_small.sum())
    return count


# A pass that changes the results runs first, since the tolerance is measured from what is compiled.
weight = 0.1 * rng.uniform(-1, 1, (16, 16)) + np.diag(rng.uniform(0.5, 1, 16))
calls = list(rng.uniform(-1, 1, (64, 16)))
source = rf.trace(lambda x: (x * x) @ weight, calls).compilation
pruned = rf.Pipeline([prune]).run(source)
print(*pruned.reports)

whole, sparse = (rf.compile(each, calls, tolerance=1e-3) for each in (source, pruned))
print(f"{whole.report.rotations} rotations become {sparse.report.rotations}")
assert sparse.report.rotations < whole.report.rotations
np.testing.assert_allclose(sparse.run(calls[0]), calls[0] ** 2 * np.diag(weight), rtol=0, atol=1e-3)
