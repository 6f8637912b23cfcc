"""The ops of `ai.onnx.ml` fold to what onnxruntime computes, or decline."""

import numpy as np
import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st
from onnx import defs, helper, numpy_helper

import gekernel_core as core
import gekernel_onnx
from support.floors import floor
from support.folded import assert_same, session
from support.rare_calls import REFUSALS
from support.rare_nodes import MAKERS, Dice, int64, makes

ML = "ai.onnx.ml"
SERVED = [
    (entry.type, version)
    for entry in core.discover(only=["onnx_reference"]).kernels
    if entry.domain == ML
    for version in entry.versions
    if defs.get_schema(entry.type, version, ML).since_version == version
]
NUMBERS = ("float32", "float32", "float64", "int64", "int32")
TRANSFORMS = ["NONE", "NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def samples(d, *dtypes):
    """Halves, so that thresholds are hit exactly."""
    shape = d.dims(d.pick(1, 2, 2, 2, 2, 2, 3))
    return (d.whole(d.pick(-4, 0), 5, *shape) / 2).astype(d.choice(dtypes or NUMBERS))


def floats(d, count):
    return d.numpy.standard_normal(count).tolist()


def labelled(d, count, integers):
    if d.pick(0, 1):
        return {"classlabels_strings": [f"class {i}" for i in range(count)]}
    return {f"classlabels_{integers}": d.sample(range(-3, 9), count)}


def keys_of(d, dtype):
    values = np.array([d.randint(-1, 9) for _ in range(3)])
    return values.astype(str).astype(object) if dtype == "string" else values.astype(dtype)


@makes("ArrayFeatureExtractor")
def _(d):
    return [
        d.tied(d.shape(1), "text"),
        d.whole(d.pick(-1, 0, 0, 0), 2, *d.dims(d.pick(0, 1, 2))),
    ], {}


@makes("Binarizer Normalizer")
def _(d):
    attrs = (
        d.some(threshold=[0.5, -1.0])
        if d.op == "Binarizer"
        else {"norm": d.pick("MAX", "L1", "L2")}
    )
    return [samples(d)], attrs


@makes("FeatureVectorizer")
def _(d):
    x = samples(d)
    return [x, x + 1], {"inputdimensions": [x.shape[-1] + d.pick(0, 0, 0, 1, -1) for _ in "xy"]}


@makes("Imputer")
def _(d):
    x = samples(d, "float32", "int64")
    values = d.whole(5, 9, d.pick(1, x.shape[-1], 2))
    if x.dtype == np.int64:
        return [x], {"imputed_value_int64s": values.tolist(), **d.some(replaced_value_int64=[1])}
    x[x == 2] = np.nan
    replaced = d.some(replaced_value_float=[0.5, np.nan])
    return [x], {"imputed_value_floats": (values / 2).tolist(), **replaced}


@makes("Scaler")
def _(d):
    x = samples(d)
    count = d.pick(1, x.shape[-1], x.shape[-1], len(x))
    return [x], {"offset": floats(d, count), "scale": floats(d, count)}


@makes("LabelEncoder")
def _(d):
    if d.version == 1:
        attrs = {"classes_strings": keys_of(d, "string").tolist(), **d.some(default_int64=[7])}
        return [keys_of(d, d.pick("int64", "string"))], attrs
    attrs, kinds = {}, {"float32": "float", "int64": "int64", "string": "string"}
    for role in ("values", "keys"):
        dtype = d.choice(list(kinds))
        content, default = keys_of(d, dtype), keys_of(d, dtype)[:1]
        if d.version >= 4 and d.pick(0, 1):
            attrs[f"{role}_tensor"] = numpy_helper.from_array(content)
            given = {"default_tensor": numpy_helper.from_array(default)}
        else:
            attrs[f"{role}_{kinds[dtype]}s"] = content.tolist()
            given = {f"default_{kinds[dtype]}": default.item()}
        attrs |= given if role == "values" and d.pick(0, 1, 1) else {}
    return [np.resize(np.append(content, keys_of(d, dtype)), d.shape())], attrs


@makes("CategoryMapper OneHotEncoder")
def _(d):
    attrs = {f"cats_{kind}s": keys_of(d, kind).tolist() for kind in ("int64", "string")}
    kind = d.pick("int64", "string")
    x = np.resize(np.append(attrs[f"cats_{kind}s"], keys_of(d, kind)), d.shape())
    if d.op == "CategoryMapper":
        return [x], attrs | d.some(default_int64=[7], default_string=["none"])
    return [x], {f"cats_{kind}s": attrs[f"cats_{kind}s"], **d.some(zeros=[0, 1])}


@makes("LinearClassifier LinearRegressor")
def _(d):
    x, count = samples(d), d.randint(1, 3)
    attrs = {"coefficients": floats(d, count * x.shape[-1]), "intercepts": floats(d, count)}
    attrs |= d.some(post_transform=TRANSFORMS)
    if d.op == "LinearRegressor":
        return [x], attrs | {"targets": count}
    return [x], attrs | labelled(d, d.pick(count, count, 2), "ints") | d.some(multi_class=[1]), 2


@makes("SVMRegressor")
def _(d):
    x, count = samples(d, "float32"), d.randint(0, 3)
    attrs = {"n_supports": count, "coefficients": floats(d, count or x.shape[-1]), "rho": [0.5]}
    attrs |= {"support_vectors": floats(d, count * x.shape[-1])} if count else {}
    attrs["kernel_params"] = [0.25, 1.0, d.pick(1.0, 2.0, 3.0, 1.5)]
    kernels = ["LINEAR", "POLY", "RBF", "SIGMOID"]
    return [x], attrs | d.some(kernel_type=kernels, one_class=[0, 0, 1])


@makes("TreeEnsembleClassifier TreeEnsembleRegressor")
def _(d):
    x, targets, trees = samples(d), d.randint(1, 4), range(d.randint(1, 3))
    prefix = "class" if "Class" in d.op else "target"
    nodes = [(tree, node) for tree in trees for node in range(5)]
    leaves = [
        (*at, to)
        for at in nodes
        if at[1] > 1
        for to in d.sample(range(targets), d.randint(1, targets))
    ]
    weights = floats(d, len(leaves))
    attrs = {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_modes": [d.choice(MODES) if node < 2 else "LEAF" for _, node in nodes],
        "nodes_featureids": [d.randrange(x.shape[-1]) for _ in nodes],
        "nodes_values": [d.randint(-2, 2) / 2 for _ in nodes],
        "nodes_truenodeids": [1, 3, 0, 0, 0] * len(trees),
        "nodes_falsenodeids": [2, 4, 0, 0, 0] * len(trees),
        f"{prefix}_weights": d.pick(weights, list(map(abs, weights))),
    }
    for name, column in zip(["treeids", "nodeids", "ids"], zip(*leaves, strict=True), strict=True):
        attrs[f"{prefix}_{name}"] = list(column)
    attrs |= d.some(base_values=[floats(d, targets)], post_transform=TRANSFORMS)
    if prefix == "class":
        return [x], attrs | labelled(d, targets, "int64s"), 2
    return [x], attrs | {"n_targets": targets, **d.some(aggregate_function=["AVERAGE", "MIN"])}


@makes("TreeEnsemble")
def _(d):
    x, targets = samples(d, "float32", "float64"), d.randint(1, 3)
    tensors = {
        "nodes_splits": (d.whole(-2, 3, 3) / 2).astype(x.dtype),
        "nodes_modes": d.whole(0, 6, 3, dtype="uint8"),
        "leaf_weights": d.real(5).astype(x.dtype),
    }
    return [x], {
        **{name: numpy_helper.from_array(each) for name, each in tensors.items()},
        "n_targets": targets,
        "tree_roots": [0, 2],
        "nodes_featureids": d.whole(0, x.shape[-1], 3).tolist(),
        "nodes_truenodeids": [1, 1, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [0, 2, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": d.whole(0, targets, 5).tolist(),
        **d.some(aggregate_function=[0, 1, 2], post_transform=[0, 0, 1]),
    }


def model_of(op, version, inputs, attrs, outputs=1):
    weights = [numpy_helper.from_array(x, f"x{i}") for i, x in enumerate(inputs)]
    names = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, [each.name for each in weights], names, domain=ML, **attrs)
    ports = list(map(helper.make_empty_tensor_value_info, names))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML, version)]
    graph = helper.make_graph([node], "g", [], ports, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@pytest.mark.parametrize(("op", "version"), SERVED)
def test_it_folds_to_what_onnxruntime_gives(registry, op, version):
    @floor(0.1)
    @settings(max_examples=settings().max_examples // 3)
    @given(st.integers(0, 2**32))
    def check(seed):
        model = model_of(op, version, *MAKERS[op](Dice(op, version, seed)))
        folded = gekernel_onnx.fold(model, registry=registry, strict=True)
        assume(all(node.domain != ML for node in folded.graph.node))
        try:
            expected = session(model).run(None, {})
        except REFUSALS:
            reject()
        assert_same(session(folded).run(None, {}), expected)

    check()


ROW = np.float32([[1, -2]])
CYCLE = {
    "nodes_treeids": [0, 0],
    "nodes_nodeids": [0, 1],
    "nodes_modes": ["BRANCH_LEQ", "LEAF"],
    "nodes_featureids": [0, 0],
    "nodes_values": [5.0, 0.0],
    "nodes_truenodeids": [0, 0],
    "nodes_falsenodeids": [1, 0],
    **dict.fromkeys(["target_treeids", "target_nodeids", "target_ids"], (0,)),
    "n_targets": 1,
}
TIE = {"coefficients": [2.0, 1.0, 0.0, 0.0], "classlabels_ints": [0, 1]}


@pytest.mark.parametrize(
    ("op", "x", "attrs", "reason"),
    [
        ("TreeEnsembleRegressor", ROW, CYCLE, "do not form trees"),
        ("LinearClassifier", ROW, TIE, "rounding decides"),
        ("Normalizer", ROW, {"norm": "MAX"}, "negative maximum"),
        ("OneHotEncoder", int64([1]), {"cats_int64s": [1, 1]}, "repeated"),
        ("OneHotEncoder", np.float32([1.5]), {"cats_int64s": [1]}, "differ in type"),
    ],
)
def test_declines(registry, op, x, attrs, reason):
    result = registry.compute(core.OpDesc(op, domain=ML, version=3, attrs=attrs), [core.Tensor(x)])
    assert reason in result.reason
