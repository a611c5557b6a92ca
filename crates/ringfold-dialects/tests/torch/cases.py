"""Prints seeded random operations with PyTorch's answers, one JSON object a line.

    python cases.py 6 > cases.jsonl

The number is the count of cases for each operation. A case has the operation's description, its
operands' shapes, and the result's shape with two weighted sums of its elements; or no result,
where PyTorch refuses. Operands and weights come from `wave`, which the Rust test repeats.
"""

import json
import math
import random
import sys

import torch
from torch.nn import functional as F

draw = random.Random(7)
between, pick = draw.randint, draw.choice


def wave(shape, phase):
    index = torch.arange(math.prod(shape), dtype=torch.int64)
    return (((index * index * 31 + index * 17 + phase * 101) % 257).double() / 32 - 4.01).view(
        shape
    )


def coin(chance=0.5):
    return draw.random() < chance


def ints(count, low, high):
    return [between(low, high) for _ in range(count)]


def shape(least=0, most=4):
    return ints(between(least, most), 1, 4)


def spoiled(extents):
    """Mostly the same extents; now and then with one that is too long."""
    return [n + 1 if coin(0.03) else n for n in extents]


def fitting(extents):
    """Extents that mostly broadcast to the given ones."""
    return spoiled([1 if coin(0.3) else n for n in extents[between(0, len(extents)) // 2 :]])


def axis(rank):
    return rank + 1 if coin(0.05) else between(-max(rank, 1), max(rank, 1) - 1)


def pair(function):
    def case():
        joint = shape()
        return {}, [fitting(joint), fitting(joint)], function

    return case


def single(function, **choices):
    def case():
        chosen = {name: pick(values) for name, values in choices.items()}
        return chosen, [shape()], lambda x: function(x, *chosen.values())

    return case


def along(function):
    def case():
        x = shape()
        chosen = axis(len(x))
        return {"axis": chosen}, [x], lambda x: function(x, chosen)

    return case


def reduction(function, **choices):
    def case():
        x, keep = shape(), coin()
        axes = [axis(len(x)) for _ in range(between(0, 2))]
        extra = {name: pick(values) for name, values in choices.items()}
        fields = {"axes": axes, "keepdims": keep, **extra}
        return fields, [x], lambda x: function(x, axes, keepdim=keep, **extra)

    return case


def roll():
    x, shift = shape(1), between(-9, 9)
    dimension = axis(len(x)) if coin(0.7) else None
    dims = [] if dimension is None else dimension
    return {"shift": shift, "dimension": dimension}, [x], lambda x: torch.roll(x, shift, dims)


def matmul():
    batch, (rows, inner, columns) = shape(0, 2), ints(3, 1, 5)
    lhs = [inner] if coin(0.2) else [*fitting(batch), rows, inner]
    rhs = [inner] if coin(0.2) else [*fitting(batch), inner, columns]
    return {}, [lhs, spoiled(rhs)], torch.matmul


def linear():
    x, out = shape(1), between(1, 5)
    return {}, [x, spoiled([out, x[-1]]), [out]][: between(2, 3)], F.linear


def conv():
    rank, groups = between(1, 3), between(1, 3)
    inputs, outputs = between(1, 3), groups * between(1, 2)
    fields = {"stride": ints(rank, 1, 3), "padding": ints(pick([rank, 2 * rank]), 0, 2)}
    fields |= {"dilation": ints(pick([1, rank]), 1, 2), "groups": groups}
    x = [*shape(0, 1), groups * inputs, *ints(rank, 2, 200 if rank == 2 and coin(0.2) else 7)]
    weight = [outputs, *spoiled([inputs]), *ints(rank, 1, 3)]

    def run(x, weight, bias=None):
        sides = zip(fields["padding"][:rank], fields["padding"][-rank:], strict=True)
        x = F.pad(x, [count for both in reversed(list(sides)) for count in both])
        function = getattr(F, f"conv{rank}d")
        return function(x, weight, bias, fields["stride"], 0, fields["dilation"], groups)

    return fields, [x, weight, [outputs]][: between(2, 3)], run


def batch_norm():
    x, epsilon = shape(2), pick([4.5, 6.0])  # Large, since the variances may be down to -4.
    shapes = [x, *(spoiled([x[1]]) for _ in range(between(2, 4)))]
    return {"epsilon": epsilon}, shapes, lambda *given: F.batch_norm(*given, eps=epsilon)


def layer_norm():
    x = shape(1)
    rank = between(1, len(x))
    shapes = [x, *(spoiled(x[-rank:]) for _ in range(between(0, 2)))]
    return {"rank": rank}, shapes, lambda value, *rest: F.layer_norm(value, x[-rank:], *rest)


def pool(name):
    def case():
        rank = between(1, 2)
        kernel = ints(rank, 1, 4)
        fields = {"stride": ints(rank, 1, 3) if coin(0.7) else [], "ceil_mode": coin()}
        fields["padding"] = [between(0, extent // 2) for extent in kernel]
        fields |= {"dilation": ints(rank, 1, 2)} if name == "max" else {"count_include_pad": coin()}
        function = getattr(F, f"{name}_pool{rank}d")
        x = [*shape(1, 2), *ints(rank, 2, 9)]
        return {"kernel": kernel, **fields}, [x], lambda x: function(x, kernel, **fields)

    return case


def adaptive(name):
    def case():
        size = ints(between(1, 2), 1, 7)
        function = getattr(F, f"adaptive_{name}_pool{len(size)}d")
        return {"size": size}, [[*shape(1, 2), *ints(len(size), 1, 9)]], lambda x: function(x, size)

    return case


def reshape():
    x = shape()
    target = [-1 if coin(0.25) else n for n in spoiled(draw.sample([*x, 1], len(x) + 1))]
    return {"shape": target}, [x], lambda x: x.reshape(target)


def permute():
    x = shape()
    axes = spoiled([a - len(x) * coin() for a in draw.sample(range(len(x)), len(x))])
    return {"axes": axes}, [x], lambda x: x.permute(axes)


def broadcast():
    target = shape()
    return {"shape": target}, [fitting(target)], lambda x: x.broadcast_to(target)


def slicing():
    x = ints(between(1, 3), 1, 8)
    chosen, step = axis(len(x)), pick([-3, -2, -1, 1, 2, 3])
    start, stop = (between(-9, 9) if coin() else None for _ in range(2))

    def run(x):
        kept = range(x.shape[chosen])[start:stop:step]
        return x.index_select(chosen, torch.tensor(kept, dtype=torch.int64))

    return {"axis": chosen, "start": start, "stop": stop, "step": step}, [x], run


def pad():
    mode, rank = pick(["constant", "reflect", "replicate", "circular"]), between(1, 2)
    before, after = ints(rank, -1, 3), ints(rank, -1, 3)
    value = 1.5 if mode == "constant" else None
    counts = [count for both in reversed(list(zip(before, after, strict=True))) for count in both]
    fields = {"before": before, "after": after, "mode": mode, "value": value}
    # PyTorch reads unset memory where circular padding is longer than what cropping leaves.
    least = 4 if mode == "circular" else 3
    return fields, [[*shape(1, 2), *ints(rank, least, 6)]], lambda x: F.pad(x, counts, mode, value)


def join(function, ragged):
    def case():
        x = shape(1)
        chosen = axis(len(x) + (not ragged))
        shapes = [spoiled(x) for _ in range(between(1, 3))]
        for part in shapes if ragged else []:
            part[chosen % len(x)] = between(1, 3)
        return {"axis": chosen}, shapes, lambda *parts: function(parts, chosen)

    return case


def chebyshev(x, coefficients):
    return sum(c * torch.special.chebyshev_polynomial_t(x, k) for k, c in enumerate(coefficients))


def conv_transpose():
    rank, groups = between(1, 3), between(1, 2)
    inputs, outputs, stride = groups * between(1, 2), between(1, 2), ints(rank, 1, 3)
    fields = {"stride": stride, "padding": ints(rank, 0, 1), "groups": groups}
    fields |= {"output_padding": [between(0, n - 1) for n in stride], "dilation": ints(rank, 1, 2)}
    x = [*shape(0, 1), *spoiled([inputs]), *ints(rank, 3, 5)]
    shapes = [x, [inputs, outputs, *ints(rank, 1, 3)], [groups * outputs]][: between(2, 3)]
    return fields, shapes, lambda *given: getattr(F, f"conv_transpose{rank}d")(*given, **fields)


def interpolate():
    x, size, is_cubic, is_smooth = [1, 2, between(2, 9), 3], between(1, 9), coin(), coin()
    scale = x[2] / size
    positions = [(index + 0.5) * scale - 0.5 for index in range(size)]
    fields = {"axis": 2, "positions": positions, "exclude_outside": is_smooth}
    fields["cubic"] = (-0.5 if is_smooth else -0.75) if is_cubic else None
    fields["stretch"] = max(scale, 1.0) if is_smooth else 1.0
    mode = "bicubic" if is_cubic else "bilinear"
    return fields, [x], lambda x: F.interpolate(x, (size, 3), mode=mode, antialias=is_smooth)


def einsum():
    extents = dict(zip("abcD", ints(4, 1, 4), strict=True))
    terms = ["".join(draw.choices("abcD", k=between(0, 3))) for _ in range(between(1, 3))]
    batch, labels = shape(0, 2) if coin(0.3) else None, sorted(set("".join(terms)))
    shapes = [[*fitting(batch or []), *spoiled([extents[n] for n in term])] for term in terms]
    dots = "" if batch is None else "..."
    equation = ",".join(dots + term for term in terms)
    if coin(0.7):
        equation += f" -> {dots}" + "".join(draw.sample(labels, between(0, len(labels))))
    return {"equation": equation}, shapes, lambda *parts: torch.einsum(equation, *parts)


def attention():
    groups, (queries, keys, width) = between(1, 2), ints(3, 1, 4)
    heads, is_causal, is_boolean = groups * between(1, 3), coin(0.3), coin(0.3)
    shapes = [[2, heads, queries, width], [2, groups, keys, width], [2, groups, keys, 3]]
    shapes += [] if is_causal else [[queries, keys]][: between(0, 1)]
    fields = {"scale": pick([None, 0.3]), "causal": 0 if is_causal else None}

    def run(query, key, value, mask=None):
        mask = mask != 0 if is_boolean and mask is not None else mask
        options = {"is_causal": is_causal, "scale": fields["scale"], "enable_gqa": True}
        return F.scaled_dot_product_attention(query, key, value, mask, **options)

    return {**fields, "boolean_mask": is_boolean}, shapes, run


def rotary():
    x, is_interleaved = [*shape(1, 2), between(4, 7)], coin()
    pairs = between(1, 2)

    def run(x, cos, sin):
        first = torch.arange(pairs) * (2 if is_interleaved else 1)
        second, turned = first + (1 if is_interleaved else pairs), x.clone()
        product = torch.complex(x[..., first], x[..., second]) * torch.complex(cos, sin)
        turned[..., first], turned[..., second] = product.real, product.imag
        return turned

    return {"interleaved": is_interleaved}, [x, *[[x[-2], pairs]] * 2], run


def recurrent():
    # With the order of PyTorch's gates among ONNX's.
    cells = [("rnn", torch.rnn_tanh, [0]), ("gru_linear_first", torch.gru, [1, 0, 2])]
    cell, function, order = pick([*cells, ("lstm", torch.lstm, [0, 2, 3, 1])])
    (times, batch, inputs, hidden), is_reversed = ints(4, 1, 3), coin()
    rows = len(order) * hidden
    shapes = [[times, batch, inputs], [rows, inputs], [rows, hidden], [rows], [rows]]
    shapes += [[batch, hidden]] * (2 if cell == "lstm" else 1)

    def run(x, *rest):
        weights = [each.unflatten(0, (-1, hidden))[order].flatten(0, 1) for each in rest[:4]]
        states = [state[None] for state in rest[4:]]
        turn = lambda x: x.flip(0) if is_reversed else x
        start = states if cell == "lstm" else states[0]
        outputs, _, *memory = function(turn(x), start, weights, True, 1, 0.0, False, False, False)
        return torch.cat([turn(outputs), *memory])

    return {"cell": cell, "reverse": is_reversed}, shapes, run


def rms_norm():
    x = shape(1)
    rank = between(1, len(x))
    shapes = [x, x[-rank:]][: between(1, 2)]
    return {"rank": rank}, shapes, lambda y, *rest: F.rms_norm(y, x[-rank:], *rest, eps=1e-5)


def group_norm():
    x, groups = [2, between(1, 3) * 2, *ints(between(1, 2), 2, 3)], pick([None, 1, 2, 4])
    shapes = [x, [x[1]], [x[1]]][: between(1, 3)]
    return {"groups": groups}, shapes, lambda y, *rest: F.group_norm(y, groups or x[1], *rest)


def local_response_norm():
    size = between(1, 5)
    fields = {"before": size // 2, "after": (size - 1) // 2, "alpha": 0.3}
    return fields, [shape(3)], lambda x: F.local_response_norm(x, size, 0.3)


def normalize():
    x, order, epsilon = shape(1), pick([1.0, 2.0, 3.0]), pick([1e-12, 3.0])
    chosen = axis(len(x))
    fields = {"order": order, "axes": [chosen], "epsilon": epsilon}
    return fields, [x], lambda x: F.normalize(x, order, chosen, epsilon)


def vector_norm(x, axes, keepdim, order):
    order = order * 2 if abs(order) == sys.float_info.max else order
    return torch.linalg.vector_norm(x, order, axes or None, keepdim)


def product(x, axes, keepdim):
    signs = torch.sum(x < 0, axes, keepdim) % 2
    return torch.sum(x.abs().log(), axes, keepdim).exp() * (1 - 2 * signs)


def log_sum_exp(x, axes, keepdim):
    return torch.logsumexp(x, axes or list(range(x.ndim)) or [0], keepdim)


def cumulative_sum():
    x, is_exclusive, is_reversed = shape(), coin(), coin()
    chosen = axis(len(x))

    def run(x):
        sums = x.flip(chosen).cumsum(chosen).flip(chosen) if is_reversed else x.cumsum(chosen)
        return sums - x if is_exclusive else sums

    return {"axis": chosen, "exclusive": is_exclusive, "reverse": is_reversed}, [x], run


def ranking(part):
    def case():
        x, is_descending = shape(1), coin()
        fields = {"axis": axis(len(x)), "descending": is_descending}
        options = {"dim": fields["axis"], "descending": is_descending, "stable": True}
        return fields, [x], lambda x: x.sort(**options)[part].double()

    return case


ROUNDINGS = {
    "nearest": torch.round,
    "down": torch.floor,
    "up": torch.ceil,
    "towards_zero": torch.trunc,
}
SAME_NAME = "relu sigmoid tanh erf exp log sqrt rsqrt reciprocal abs sin cos"
CASES = {
    "add": pair(torch.add),
    "subtract": pair(torch.sub),
    "multiply": pair(torch.mul),
    "divide": pair(torch.div),
    "power": pair(torch.pow),
    "maximum": pair(torch.maximum),
    "minimum": pair(torch.minimum),
    "negate": single(torch.neg),
    "roll": roll,
    "matmul": matmul,
    "linear": linear,
    "conv": conv,
    "batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "softmax": along(torch.softmax),
    "log_softmax": along(torch.log_softmax),
    "average_pool": pool("avg"),
    "max_pool": pool("max"),
    "adaptive_average_pool": adaptive("avg"),
    "adaptive_max_pool": adaptive("max"),
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "variance": reduction(torch.var, correction=[0, 1]),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "reshape": reshape,
    "permute": permute,
    "broadcast": broadcast,
    "slice": slicing,
    "pad": pad,
    "concatenate": join(torch.cat, ragged=True),
    "stack": join(torch.stack, ragged=False),
    "clamp": single(torch.clamp, min=[None, -1.0, 2.0], max=[0.5, 3.0]),
    "leaky_relu": single(F.leaky_relu, slope=[0.01, 0.2]),
    "elu": single(F.elu, alpha=[1.0, 0.3]),
    "gelu": single(lambda x, t: F.gelu(x, approximate="tanh" if t else "none"), tanh=[False, True]),
    "softplus": single(F.softplus, beta=[1.0, 2.5], threshold=[20.0, 1.0]),
    "polynomial": single(chebyshev, coefficients=[[2.0], [0.5, -1.0, 0.0, 0.25, 0.125]]),
    "silu": single(F.silu),
    **{name: single(getattr(torch, name)) for name in SAME_NAME.split()},
    "conv_transpose": conv_transpose,
    "interpolate": interpolate,
    "einsum": einsum,
    "attention": attention,
    "rotary": rotary,
    "recurrent": recurrent,
    "rms_norm": rms_norm,
    "group_norm": group_norm,
    "local_response_norm": local_response_norm,
    "normalize": normalize,
    "norm": reduction(vector_norm, order=[1.0, 2.0, 3.0, 4.0, -1.5, sys.float_info.max]),
    "product": reduction(product),
    "log_sum_exp": reduction(log_sum_exp),
    "cumulative_sum": cumulative_sum,
    "cumulative_product": along(torch.cumprod),
    "log_add_exp": pair(torch.logaddexp),
    "prelu": pair(lambda x, slope: torch.where(x > 0, x, slope * x)),
    "greater": pair(lambda x, y: (x > y).double()),
    "replace_nan": single(torch.nan_to_num, value=[2.0]),
    "function": single(lambda x, name: getattr(torch, name)(x), name=["atan", "expm1", "sinc"]),
    "equal": pair(lambda x, y: (x == y).double()),
    "sign": single(torch.sign),
    "round": single(lambda x, mode: ROUNDINGS[mode](x), mode=list(ROUNDINGS)),
    "sort": ranking(0),
    "arg_sort": ranking(1),
}


def answer(function, shapes):
    try:
        result = function(*(wave(extents, phase) for phase, extents in enumerate(shapes)))
    except (RuntimeError, IndexError, ValueError):
        return None
    numbers = result.nan_to_num(nan=7.0, posinf=11.0, neginf=-13.0)
    sums = [float(f"{(numbers * wave(result.shape, phase)).sum():.13g}") for phase in (10, 20)]
    return {"shape": list(result.shape), "sums": sums}


if __name__ == "__main__":
    for name, make in CASES.items():
        for _ in range(int(sys.argv[1])):
            fields, shapes, function = make()
            case = {"op": {"op": name, **fields}, "shapes": shapes}
            print(json.dumps({**case, "result": answer(function, shapes)}, separators=(",", ":")))
