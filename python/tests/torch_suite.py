"""PyTorch's own operator samples (OpInfo), and idioms of real models, traced and run in the clear.

    python python/tests/torch_suite.py [--samples N] [--all] [-v] [PATTERN]

A sample's float tensors are encrypted, and the rest are constants. It is right, refused (an
`rf.Error`, or a kept `torch.call`), WRONG, or CRASHED (any other exception). The exit status is 1
if any is WRONG or CRASHED.
"""

import argparse
import collections
import itertools
import re
import sys
import warnings

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from torch_idioms import idioms

import ringfold as rf
from ringfold import _core
from ringfold.capture.torch_graph import _KNOWN

VERDICTS = ["right", "refused", "WRONG", "CRASHED"]
# Promised in docs/reference/capture.md, and read through torch's decompositions.
DECOMPOSED = set(
    "__getitem__ __radd__ __rdiv__ __rmatmul__ __rmul__ __rpow__ __rsub__ T einsum tensordot kron "
    "interpolate upsample_bilinear upsample_nearest rms_norm normalize cosine_similarity glu "
    "softsign softmin tanhshrink logsigmoid local_response_norm pairwise_distance mse_loss "
    "multi_head_attention_forward addr addbmm diff as_strided kl_div native_layer_norm "
    "native_batch_norm _native_batch_norm_legit".split()
)
# Their results are random, uninitialized or sparse, or they need a GPU.
UNSTEADY = re.compile("empty|dropout|rand|rrelu|jiterator|sparse")


def judge(function, tensors):
    """The verdict on `function(*tensors)` and its reason, or None if torch has no finite result."""
    try:
        with torch.no_grad():
            expected = tree_leaves(function(*(x.clone() for x in tensors)))
        expected = [torch.as_tensor(x).double().numpy() for x in expected if x is not None]
    except Exception:  # noqa: BLE001
        return None
    if not expected or not all(np.isfinite(x).all() for x in expected):
        return None
    try:
        captured = rf.trace(function, [tuple(tensors)])
        if "torch.call" in captured.program.to_text():
            return "refused", "kept as torch.call"
        found = _core.Reference(captured.compilation).run([x.double().numpy() for x in tensors])
    except rf.Error as fault:
        return "refused", str(fault).replace("\n", " ")[:400]
    except Exception as fault:  # noqa: BLE001
        return "CRASHED", f"{type(fault).__name__}: {fault}".partition("\n")[0][:200]
    shapes = [[np.shape(x) for x in side] for side in (found, expected)]
    if shapes[0] != shapes[1]:
        return "WRONG", "shapes {}, not {}".format(*shapes)
    is_double = all(x.dtype == torch.float64 for x in tensors)
    for ours, theirs in zip(map(np.asarray, found), expected, strict=True):
        differs = ~np.isclose(ours, theirs, *((1e-6, 1e-7) if is_double else (1e-4, 1e-4)))
        if differs.any():
            return "WRONG", f"{ours[differs][:3]}, not {theirs[differs][:3]}"
    return "right", ""


def is_secret(leaf):
    is_dense = isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided
    return is_dense and leaf.is_floating_point() and leaf.numel() > 0


def bound(op, sample):
    """`op` as a function of the sample's float tensors, and those tensors."""
    leaves, nesting = tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def function(*tensors):
        rest = iter(tensors)
        args, kwargs = tree_unflatten([next(rest) if is_secret(x) else x for x in leaves], nesting)
        return op.op(*args, **kwargs)

    return function, [x.detach().contiguous() for x in leaves if is_secret(x)]


def described(sample):
    def short(x):
        if isinstance(x, torch.Tensor):
            return f"{x.dtype}{list(x.shape)}".removeprefix("torch.")
        return [*map(short, x)] if isinstance(x, list | tuple) else x

    return (
        f"{short([sample.input, *sample.args])} { {k: short(x) for k, x in sample.kwargs.items()} }"
    )


def operator_samples(count, pattern="", unclaimed=False):
    """Up to `count` of each operator's samples, drawn with a fixed seed."""
    from torch.testing._internal.common_methods_invocations import op_db

    for op in op_db:
        names = {op.name.rpartition(".")[2], op.name.replace(".", "_"), op.aten_name}
        is_claimed = names & (_KNOWN | DECOMPOSED) and not op.name.startswith("masked.")
        if UNSTEADY.search(op.name) or not (is_claimed or unclaimed):
            continue
        if not re.search(pattern, op.full_name) or not op.supports_dtype(torch.float64, "cpu"):
            continue
        torch.manual_seed(0)
        usable = []
        for sample in itertools.islice(op.sample_inputs("cpu", torch.float64), 2000):
            function, tensors = bound(op, sample)
            if tensors and all(x.numel() <= 20_000 and x.isfinite().all() for x in tensors):
                usable.append((op.full_name, described(sample), function, tensors))
        chosen = np.random.default_rng(0).permutation(len(usable))[:count]
        yield from (usable[index] for index in sorted(chosen))


def idiom_samples(pattern=""):
    for name, (function, example) in idioms().items():
        if re.search(pattern, f"idiom {name}"):
            yield "idiom", name, function, [example]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "pattern", nargs="?", default="", help="only the operators whose names match"
    )
    parser.add_argument("--samples", type=int, default=8, help="the most samples of an operator")
    parser.add_argument("--all", action="store_true", help="also operators that are not claimed")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every sample")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts, failures = collections.defaultdict(collections.Counter), []
    operators = operator_samples(options.samples, options.pattern, options.all)
    for name, label, function, tensors in itertools.chain(
        idiom_samples(options.pattern), operators
    ):
        if outcome := judge(function, tensors):
            counts[name][outcome[0]] += 1
            line = f"{outcome[0]} {name} {label}: {outcome[1]}"
            failures += [line] if outcome[0].isupper() else []
            if options.verbose:
                print(line, flush=True)
    total = sum(counts.values(), collections.Counter())
    for name, own in [*counts.items(), (f"all {len(counts)}", total)]:
        print(f"{name:48}", ", ".join(f"{own[v]} {v}" for v in VERDICTS if own[v]))
    print("\n".join(failures) or "No sample is wrong, and none crashed.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
