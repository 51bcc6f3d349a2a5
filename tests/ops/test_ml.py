"""The numeric operators of ai.onnx.ml, and TfIdfVectorizer, against ONNX Runtime.

Where that departs from the specification, the oracle is ONNX's own reference.
"""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support.containers import assert_same
from support.graphs import floats, integers, noise, value_info
from support.peers import run_onnxruntime

import togi

X = noise(19, 4)
GAPS = np.where(noise(19, 4, seed=1) > 0.8, np.nan, X.round())
COUNTS = (X * 2).astype(np.int64)
SCORES = {"y": np.float32}
CLASSES = {"label": np.int64, "y": np.float32}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def model_of(operator, feeds, outputs=SCORES, opset=3, **attributes):
    domain = "" if operator == "TfIdfVectorizer" else "ai.onnx.ml"
    graph = helper.make_graph(
        [helper.make_node(operator, [*feeds], [*outputs], "subject", domain=domain, **attributes)],
        "test",
        [value_info(name, x.dtype, x.shape) for name, x in feeds.items()],
        [value_info(name, dtype, None) for name, dtype in outputs.items()],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("ai.onnx.ml", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_reference(model, feeds):
    reference = ReferenceEvaluator(model)
    return dict(zip(reference.output_names, reference.run(None, feeds), strict=True))


@pytest.fixture
def check(run):
    def compare(operator, x, outputs=SCORES, oracle=run_onnxruntime, **attributes):
        feeds = x if isinstance(x, dict) else {"x": x}
        model = model_of(operator, feeds, outputs, **attributes)
        assert_same(run(model, feeds), oracle(model, feeds))

    return compare


def random_forest(votes, targets, modes=MODES[:1], weight_range=(-1, 1), trees=5, depth=5):
    """The attributes of a classifier or a regressor, with trees of uneven depth and one that is a leaf."""
    random, nodes, leaves = np.random.default_rng(0), [], []

    def grow(tree, first, levels):
        number = len(nodes) - first
        nodes.append(node := [tree, number, "LEAF", 0, 0.0, 0, 0, 0])
        if levels and (number == 0 or random.random() < 0.8):
            node[2:6] = str(random.choice(modes)), *(int(random.integers(n)) for n in (4, 3, 2))
            node[4] -= 1.0
            node[6:] = grow(tree, first, levels - 1), grow(tree, first, levels - 1)
        else:
            leaves.extend((tree, number, target, random.uniform(*weight_range)) for target in targets)
        return number

    for tree in range(trees):
        grow(tree, len(nodes), depth if tree else 0)
    of_nodes = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in of_nodes.split()]
    names += [f"{votes}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*leaves, strict=True)], strict=True))


@pytest.mark.parametrize(
    ("operator", "x", "dtype", "attributes"),
    [
        ("Binarizer", X, np.float32, {"threshold": 0.3}),
        ("Scaler", COUNTS, np.float32, {"offset": [1.0, 2.0, 3.0, 4.0], "scale": [0.5, 1.0, 2.0, 3.0]}),
        (
            "Imputer",
            GAPS,
            np.float32,
            {"replaced_value_float": np.nan, "imputed_value_floats": [1.5, 2.5, 3.5, 4.5]},
        ),
        ("Imputer", COUNTS, np.int64, {"imputed_value_int64s": [9]}),
        ("Normalizer", COUNTS, np.float32, {"norm": "MAX"}),
        ("Normalizer", X[0], np.float32, {"norm": "L1"}),
        ("Normalizer", COUNTS // 3, np.float32, {"norm": "L2"}),
        ("OneHotEncoder", X * 2, np.float32, {"cats_int64s": [2, -1, 0]}),
        (
            "LabelEncoder",
            COUNTS,
            np.float32,
            {"keys_int64s": [3, -2, 0, 1, -1], "values_floats": [1.0, 2.0, 3.0, 4.0, 5.0]},
        ),
        (
            "LabelEncoder",
            GAPS,
            np.int64,
            {"keys_floats": [1.0, np.nan, -1.0], "values_int64s": [5, 6, 7], "opset": 4},
        ),
        ("ArrayFeatureExtractor", {"x": X, "i": integers(3, 0)}, np.float32, {}),
        ("ArrayFeatureExtractor", {"x": COUNTS[0], "i": integers(3, 0).reshape(2, 1)}, np.int64, {}),
        ("FeatureVectorizer", {"a": X, "b": -X}, np.float32, {"inputdimensions": [6, 2]}),
        (
            "LinearRegressor",
            X,
            np.float32,
            {"coefficients": noise(8).tolist(), "intercepts": [1.0, 2.0], "targets": 2},
        ),
    ],
)
def test_features(check, operator, x, dtype, attributes):
    check(operator, x, {"y": dtype}, **attributes)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_classifier(check, transform):
    model = {
        "coefficients": noise(12).tolist(),
        "intercepts": [0.5, 0.0, -1.0],
        "classlabels_ints": [7, 3, 5],
    }
    check("LinearClassifier", X, CLASSES, post_transform=transform, **model)


@pytest.mark.parametrize(
    ("transform", "oracle"),
    [("LOGISTIC", run_onnxruntime), ("NONE", run_reference), ("SOFTMAX", run_reference)],
)
def test_linear_classifier_with_one_score(check, transform, oracle):
    model = {"coefficients": noise(4).tolist(), "intercepts": [0.5], "classlabels_ints": [7, 3]}
    check("LinearClassifier", X, CLASSES, oracle, post_transform=transform, **model)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(check, aggregate):
    forest = random_forest("target", [0, 1, 2], MODES)
    check(
        "TreeEnsembleRegressor",
        GAPS,
        n_targets=3,
        base_values=[1.0, 2.0, 3.0],
        aggregate_function=aggregate,
        **forest,
    )


def test_probit(check):
    forest = random_forest("target", [0], weight_range=(0, 0.08))
    check("TreeEnsembleRegressor", X, n_targets=1, post_transform="PROBIT", **forest)


@pytest.mark.parametrize(
    ("labels", "targets", "weight_range", "base", "transform"),
    [
        *(([7, 3, 5], [0, 1, 2], (-1, 1), {"base_values": [0.1, 0.2, 0.3]}, each) for each in TRANSFORMS),
        ([7, 3], [0], (0, 0.2), {}, "NONE"),
        ([7, 3], [0], (-1, 1), {}, "NONE"),
        ([7, 3], [0], (-1, 1), {}, "LOGISTIC"),
        ([7, 3], [0], (-1, 1), {"base_values": [0.4]}, "LOGISTIC"),
    ],
)
def test_tree_classifier(check, labels, targets, weight_range, base, transform):
    forest = random_forest("class", targets, weight_range=weight_range) | base
    check("TreeEnsembleClassifier", X, CLASSES, classlabels_int64s=labels, post_transform=transform, **forest)


def test_tree_ensemble_with_sets(check, run):
    tensors = {
        "nodes_modes": np.array([6, 1, 6], np.uint8),
        "nodes_splits": floats([0, 0.5, 0]),
        "membership_values": floats([1, -1, np.nan, 0, np.nan]),
        "leaf_weights": floats([1, 2, 3, 4, 5]),
    }
    lists = {
        "tree_roots": [0, 2],
        "nodes_featureids": [0, 1, 2],
        "nodes_truenodeids": [1, 1, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [0, 2, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0],
    }
    attributes = lists | {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    check("TreeEnsemble", GAPS, opset=5, n_targets=2, **attributes)
    # The specification gives softmax the code 1, which ONNX Runtime takes for the logistic function.
    raw, normalised = (
        run(
            model_of("TreeEnsemble", {"x": GAPS}, opset=5, n_targets=2, post_transform=code, **attributes),
            {"x": GAPS},
        )["y"]
        for code in (0, 1)
    )
    assert_same(normalised, np.exp(raw) / np.exp(raw).sum(1, keepdims=True))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("x", [COUNTS.reshape(2, -1), COUNTS[0, :2]], ids=["rows", "short"])
def test_ngrams(check, mode, x):
    pool = {
        "pool_int64s": [0, 1, 0, 0, -1, 1, 0, 0, 0],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 0, 2, 1, 3],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    check("TfIdfVectorizer", x, mode=mode, weights=[0.5, 1.5, 2.0, 3.0, 4.0], **pool, **lengths)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 999, "tree 1 has no node 999"),
        ("nodes_featureids", 4, "not among the 4"),
        ("nodes_modes", "BRANCH", "unknown mode"),
        ("target_ids", 1, "not for one of 1 targets"),
    ],
)
def test_damaged_forests(name, value, cause):
    forest = random_forest("target", [0])
    forest[name] = [forest[name][0], value, *forest[name][2:]]
    with pytest.raises(togi.ModelError, match=f"node 'subject'.*{cause}"):
        togi.compile(model_of("TreeEnsembleRegressor", {"x": X}, n_targets=1, **forest))


@pytest.mark.parametrize(
    ("operator", "feeds", "attributes", "cause"),
    [
        ("OneHotEncoder", {"x": COUNTS}, {"cats_int64s": [0, 1], "zeros": 0}, "not among its categories"),
        ("ArrayFeatureExtractor", {"x": X, "i": integers(4)}, {}, "not below 4"),
    ],
)
def test_values_are_checked_when_it_runs(operator, feeds, attributes, cause):
    with pytest.raises(togi.InputError, match=cause):
        togi.compile(model_of(operator, feeds, **attributes)).run(feeds)
