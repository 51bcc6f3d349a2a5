"""Decision trees as flat tables, read from either of ONNX's two encodings."""

from dataclasses import dataclass

import numpy as np

from togi.errors import ModelError
from togi.ops.ml.operands import integers, listed
from togi.ops.node import Node, require
from togi.specs import Array

# In the order of TreeEnsemble's codes for them.
MODES = tuple(f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"))


@dataclass(frozen=True)
class Forest:
    """A place is a branch's number, or the number of branches plus that of a leaf."""

    roots: Array
    # For each branch:
    features: Array
    modes: Array
    thresholds: Array
    nan_passes: Array
    children: Array
    """The place after a failed test, and the one after a passed test."""
    member_sets: list[Array]
    """For each branch whose mode is BRANCH_MEMBER, in order."""
    leaf_count: int
    # For each vote, of which a leaf may have several:
    voters: Array
    targets: Array
    weights: Array

    def depth(self) -> int:
        """The most branches on a way from a root to a leaf."""
        places, branches = self.roots, self.features.size
        for depth in range(branches + 1):
            if not (places := np.unique(places[places < branches])).size:
                return depth
            places = self.children[places].ravel()
        raise ModelError("its trees have a cycle")


def read_forest(node: Node) -> Forest:
    """From TreeEnsemble, which lists branches and leaves apart."""
    features, targets = integers(node, "nodes_featureids"), integers(node, "leaf_targetids")
    branches, leaves = features.size, targets.size

    def children(side: str) -> Array:
        numbers = integers(node, f"nodes_{side}nodeids", branches)
        are_leaves = integers(node, f"nodes_{side}leafs", branches) != 0
        is_inside = (numbers >= 0) & (numbers < np.where(are_leaves, leaves, branches))
        require(is_inside.all(), "a branch leads to a node that does not exist")
        return numbers + are_leaves * branches

    roots, modes = integers(node, "tree_roots"), _column(node, branches, "nodes_modes").astype(np.int64)
    require(roots.size and ((roots >= 0) & (roots < branches)).all(), "its roots must be among its nodes")
    require(((modes >= 0) & (modes < len(MODES))).all(), "a node has an unknown mode")
    members = listed(node, "membership_values", default=np.empty(0))
    sets = [part[~np.isnan(part)] for part in np.split(members, np.flatnonzero(np.isnan(members)))]
    wanted = int(np.count_nonzero(modes == MODES.index("BRANCH_MEMBER")))
    require(len(sets) >= wanted, f"it needs {wanted} sets of members")
    return Forest(
        roots=roots,
        features=features,
        modes=modes,
        thresholds=_column(node, branches, "nodes_splits"),
        nan_passes=_nan_passes(node, branches),
        children=np.stack([children("false"), children("true")], 1),
        member_sets=sets[:wanted],
        leaf_count=leaves,
        voters=np.arange(leaves),
        targets=targets,
        weights=_column(node, leaves, "leaf_weights"),
    )


def read_older_forest(node: Node, votes: str) -> Forest:
    """From the classifier or the regressor, whose attributes for the leaves start with `votes`."""
    modes = node.array("nodes_modes")
    count, are_branches = modes.size, modes != "LEAF"
    require(np.isin(modes, [*MODES[:-1], "LEAF"]).all(), "a node has an unknown mode")
    trees, numbers = integers(node, "nodes_treeids", count), integers(node, "nodes_nodeids", count)
    branches = int(np.count_nonzero(are_branches))
    places = np.where(are_branches, np.cumsum(are_branches), branches + np.cumsum(~are_branches)) - 1
    place_of = dict(zip(zip(trees.tolist(), numbers.tolist(), strict=True), places.tolist(), strict=True))
    require(0 < len(place_of) == count, "its nodes must each have a number of their own")

    def located(in_trees: Array, node_numbers: Array) -> Array:
        try:
            keys = zip(in_trees.tolist(), node_numbers.tolist(), strict=True)
            return np.array([place_of[key] for key in keys], np.int64)
        except KeyError as error:
            raise ModelError("tree {} has no node {}".format(*error.args[0])) from None

    sides = [integers(node, f"nodes_{side}nodeids", count)[are_branches] for side in ("false", "true")]
    children = np.stack([located(trees[are_branches], side) for side in sides], 1)
    targets = integers(node, f"{votes}_ids")
    voters = located(*(integers(node, f"{votes}_{part}ids", targets.size) for part in ("tree", "node")))
    require((voters >= branches).all(), "only leaves can have weights")
    return Forest(
        roots=places[np.unique(trees, return_index=True)[1]],  # A tree starts with its root.
        features=integers(node, "nodes_featureids", count)[are_branches],
        modes=np.array([MODES.index(mode) for mode in modes[are_branches]], np.int64),
        thresholds=_column(node, count, "nodes_values", "nodes_values_as_tensor")[are_branches],
        nan_passes=_nan_passes(node, count)[are_branches],
        children=children,
        member_sets=[],
        leaf_count=count - branches,
        voters=voters - branches,
        targets=targets,
        weights=_column(node, targets.size, f"{votes}_weights", f"{votes}_weights_as_tensor"),
    )


def _nan_passes(node: Node, count: int) -> Array:
    name = "nodes_missing_value_tracks_true"
    return integers(node, name, count) != 0 if node.integers(name, ()) else np.zeros(count, bool)


def _column(node: Node, count: int, *names: str) -> Array:
    values = listed(node, *names)
    require(values.size == count, f"attribute '{names[0]}' must have {count} entries, not {values.size}")
    return values
