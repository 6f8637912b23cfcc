"""The shapes of `ai.onnx.ml` ops are those that onnxruntime gives, at two sizes."""

import numpy as np
import pytest
from onnx import TypeProto, helper
from onnx_ops.claims import Claims

from support.folded import ramp, session

TREE = {
    **{f"nodes_{name}": [0] for name in ("treeids", "nodeids", "featureids")},
    **{f"nodes_{name}nodeids": [0] for name in ("true", "false")},
    "nodes_modes": ["LEAF"],
    "nodes_values": [0.0],
}
SVM = {"rho": [0.0], "kernel_params": [1.0, 0.0, 3.0], "support_vectors": [1.0] * 6}
PAIR = {**SVM, "classlabels_ints": [0, 1], "coefficients": [1.0] * 2, "vectors_per_class": [1, 1]}


def leaves(kind):
    return {f"{kind}_{name}": [0] for name in ("treeids", "nodeids", "ids")} | {
        f"{kind}_weights": [1.0]
    }


CASES = [
    ("Binarizer", {}),
    ("Imputer", {"imputed_value_floats": [1.0]}),
    ("Normalizer", {"norm": "L1"}),
    ("Scaler", {"offset": [1.0], "scale": [2.0]}),
    ("LabelEncoder", {"keys_floats": [1.0], "values_strings": ["a"]}),
    ("OneHotEncoder", {"cats_int64s": [1, 2, 3, 4, 5]}),
    ("FeatureVectorizer", {"inputdimensions": [5]}),
    ("LinearRegressor", {"coefficients": [1.0] * 6, "targets": 2}),
    ("SVMRegressor", {**SVM, "coefficients": [1.0, 1.0], "n_supports": 2}),
    ("TreeEnsembleRegressor", {**TREE, **leaves("target"), "n_targets": 2}),
    ("TreeEnsembleClassifier", {**TREE, **leaves("class"), "classlabels_int64s": [0, 1]}),
    ("TreeEnsembleClassifier", {**TREE, **leaves("class"), "classlabels_strings": list("abc")}),
    (
        "LinearClassifier",
        {"coefficients": [1.0] * 3, "intercepts": [0.0], "classlabels_ints": [0, 1]},
    ),
    (
        "LinearClassifier",
        {"coefficients": [1.0] * 9, "intercepts": [0.0] * 3, "classlabels_strings": list("abc")},
    ),
    ("SVMClassifier", {**PAIR, "prob_a": [1.0], "prob_b": [1.0]}),
    ("ArrayFeatureExtractor", {}),
]


def one_node(op, attrs, dims):
    outputs = ["y", "z"] if "Classifier" in op else ["y"]
    inputs = ["x", "columns"] if op == "ArrayFeatureExtractor" else ["x"]
    graph = helper.make_graph(
        [helper.make_node(op, inputs, outputs, domain="ai.onnx.ml", **attrs)],
        "g",
        [helper.make_tensor_value_info("x", 1, dims)],
        [helper.make_value_info(name, TypeProto()) for name in outputs],
        [helper.make_tensor("columns", 7, [2], [0, 2])],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def test_the_features_of_a_vector_are_one_row(registry):
    claims, feed = (
        Claims.about(one_node("ArrayFeatureExtractor", {}, [3]), registry),
        {"x": ramp(3)},
    )
    assert [value.shape for value in claims.outputs] == [(1, 2)]
    claims.check(feed, session(claims.folded).run(None, feed))


@pytest.mark.parametrize(("op", "attrs"), CASES)
def test_every_dim_is_known_and_true(registry, op, attrs):
    claims = Claims.about(one_node(op, attrs, ["n", 3]), registry)
    for value in claims.outputs:
        assert value.dtype is not None and value.shape[0] == claims.inputs["x"].shape[0]
        assert all(isinstance(dim, int) for dim in value.shape[1:])
    for rows in (1, 4):
        feed = {"x": np.abs(ramp(rows, 3))}
        claims.check(feed, session(claims.folded).run(None, feed))
