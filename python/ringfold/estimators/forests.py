"""Trees of any library, as one `tree_ensemble`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringfold.capture.values import Array
from ringfold.estimators.features import Features
from ringfold.estimators.graph import Value


class Subset(NamedTuple):
    """A split on categories: its `members` go one way, and all other numbers the other."""

    members: frozenset[int]
    goes_left: bool


@dataclass
class Tree:
    """Arrays with an entry for each node. The root is node 0.

    Attributes:
        threshold: The greatest value that goes left.
        left: The left child, which is negative at a leaf.
        values: What each leaf adds to each result.
        subsets: The nodes that test categories, and have no threshold.
    """

    feature: NDArray[Any]
    threshold: Array
    left: NDArray[Any]
    right: NDArray[Any]
    missing_goes_left: NDArray[Any]
    values: Array
    subsets: Mapping[int, Subset] = field(default_factory=dict)


def in_column(values: Any, column: int, width: int) -> Array:
    """The leaves of a tree that adds only to one of `width` results."""
    rows = np.zeros((len(values), width))
    rows[:, column] = values
    return rows


def set_bits(words: Sequence[int]) -> frozenset[int]:
    """The members of a bit set of 32-bit `words`."""
    return frozenset(
        32 * at + bit for at, word in enumerate(words) for bit in range(32) if int(word) >> bit & 1
    )


def recoded(features: Features, categories: Mapping[int, Sequence[Any]]) -> Features:
    """Some features as positions among their `categories`, and NaN for any other value."""
    value, origins, parts = features.cells(), list(features.origins), []
    for position, own in categories.items():
        keys = [features.key(position, each) for each in own]
        parts.append(value[position].look_up(keys, np.c_[[*range(len(own)), np.nan, np.nan]]))
        origins[position] = origins[position]._replace(column=None, is_text=False, is_discrete=True)
    if parts:
        value = value.replaced([*categories], features.graph.join(parts))
    return Features(value, origins, features.sample)


def _subset_features(
    features: Features, trees: Sequence[Tree], value: Value, rounding: str | None
) -> tuple[Value, dict[tuple[int, Subset, bool], int]]:
    """`value` with a feature for each distinct split on categories, which is 1 to go right."""
    splits: dict[int, dict[tuple[Subset, bool], None]] = defaultdict(dict)
    for tree in trees:
        for node, subset in tree.subsets.items():
            splits[int(tree.feature[node])][subset, bool(tree.missing_goes_left[node])] = None
    parts, places = [value], dict[tuple[int, Subset, bool], int]()
    for feature, own in splits.items():
        keys = sorted({member for subset, _ in own for member in subset.members})
        columns = [
            [*((key in subset.members) != subset.goes_left for key in keys)]
            + [not missing_goes_left, subset.goes_left]
            for subset, missing_goes_left in own
        ]
        cell = value[feature]
        if rounding is not None:
            cell = cell.apply("round", mode=rounding)
        parts.append(cell.look_up(keys, np.transpose(columns)))
        for split in own:
            places[(feature, *split)] = len(value) + len(places)
    return features.graph.join(parts), places


def leaf_sums(
    features: Features, trees: Sequence[Tree], value: Value, rounding: str | None = None
) -> Value:
    """The sum of the leaves that `value` reaches, which starts with the numbers of `features`.

    A split on categories first makes its feature whole, if there is a mode of `rounding`.
    """
    graph = features.compared().graph
    value, places = _subset_features(features, trees, value, rounding)
    roots: list[int] = []
    nodes: list[list[float]] = []
    leaves: list[Array] = []
    for tree in trees:
        # Splits are numbered in breadth-first order, so each child comes after its parent.
        order = [0]
        for node in order:
            order += [] if tree.left[node] < 0 else [int(tree.left[node]), int(tree.right[node])]
        splits = [node for node in order if tree.left[node] >= 0]
        ends = [node for node in order if tree.left[node] < 0]
        numbers = {node: at for at, node in enumerate(splits, len(nodes))}
        numbers |= {node: -1 - at for at, node in enumerate(ends, len(leaves))}
        roots.append(numbers[0])
        leaves.extend(tree.values[ends])
        for node in splits:
            feature, threshold = int(tree.feature[node]), tree.threshold[node]
            missing = bool(tree.missing_goes_left[node])
            if node in tree.subsets:
                feature, threshold = places[(feature, tree.subsets[node], missing)], 0.5
            children = numbers[tree.left[node]], numbers[tree.right[node]]
            nodes.append([feature, threshold, *children, missing])
    table = np.reshape(nodes, (-1, 5))
    _note_ties(features, value, table)
    constants = {"roots": roots, "nodes": table, "leaves": leaves}
    return value.apply("tree_ensemble", *(graph.constant(constants[it], it) for it in constants))


def _note_ties(features: Features, value: Value, nodes: Array) -> None:
    """The library rounds a mixed feature in its own way, which decides a row on a threshold."""
    mixed = [at for at, origin in enumerate(features.origins) if origin.is_mixed]
    feature, threshold = nodes[np.isin(nodes[:, 0], mixed) & np.isfinite(nodes[:, 1]), :2].T
    if len(feature):
        size = np.abs(threshold).max() or 1.0
        features.graph.ties.append(lambda: (value[feature] - threshold) / size)
