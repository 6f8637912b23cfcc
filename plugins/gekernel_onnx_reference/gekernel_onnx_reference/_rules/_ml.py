"""Rules for the ops of `ai.onnx.ml`. ONNX infers little for them, so each says what it gives."""

from collections import Counter
from typing import Any

import numpy as np

from gekernel_core import Tensor, TensorDesc
from gekernel_onnx_reference._call import (
    ELEMENT,
    PRODUCT,
    Array,
    Call,
    require,
    require_within,
    table,
)

_FLOAT, _INT64, _TEXT = np.dtype(np.float32), np.dtype(np.int64), np.dtype(object)
_DTYPES: dict[str, Any] = {"float": _FLOAT, "int64": _INT64, "string": _TEXT}
# By less than this, relative to the scores, rounding might pick another class.
_MARGIN = 1e-3
_TREE_MEMBER = 6


def _samples(call: Call) -> tuple[int, int]:
    """The rows and columns of the input, which is restated as floats."""
    x = call[0]
    require(x.ndim == 2 and x.size, "the input is not a matrix of samples")
    call.inputs[0] = x if x.dtype.kind == "f" else x.astype(_FLOAT)
    return x.shape[0], x.shape[1]


def _gives(call: Call, *shape: int, dtype: Any = _FLOAT) -> None:
    call.outputs[-1] = TensorDesc(dtype, shape)
    call.spend(ELEMENT * call.size)


def _lengths(call: Call, *names: str) -> list[int]:
    return [len(call.attrs.get(name, ())) for name in names]


def _only(call: Call, prefix: str) -> str:
    """The name of the one attr with this prefix that is given."""
    names = [name for name in call.attrs if name.startswith(prefix)]
    require(len(names) == 1, f"needs just one of the attrs {prefix}*")
    return names[0]


def _keys(call: Call, keys: list[Any]) -> None:
    """Decline unless each element of the input is simply among the keys, or not."""
    x = call[0]
    require(keys and len(set(keys)) == len(keys), "runtimes differ on a key that is repeated")
    require(all(key == key for key in keys), "runtimes differ on a key that is NaN")
    require(
        {type(each) for each in (*keys, *x.ravel().tolist())} == {type(keys[0])},
        "the keys and the input differ in type",
    )
    call.spend(x.size + len(keys))


def _require_plain(labels: list[Any]) -> None:
    """numpy's strings drop a final NUL."""
    require(not any(isinstance(each, str) and "\0" in each for each in labels), "a label has a NUL")


def _extractor(call: Call) -> None:
    x, indices = call[0], call[1]
    require(x.ndim > 1 and indices.size, "runtimes differ on the features of a vector, or on none")
    require_within(indices, 0, x.shape[-1])
    _gives(call, *x.shape[:-1], indices.size, dtype=x.dtype)


def _binarizer(call: Call) -> None:
    _gives(call, *call[0].shape, dtype=call[0].dtype)


def _vectorizer(call: Call) -> None:
    parts, widths = [call[i] for i in range(len(call.inputs))], call.attrs["inputdimensions"]
    rows = _samples(call)[0]
    require([x.shape for x in parts] == [(rows, n) for n in widths], "the widths do not fit")
    call.inputs = [x.astype(_FLOAT) for x in parts]
    _gives(call, rows, sum(widths))


def _imputer(call: Call) -> None:
    x = call[0]
    kind = {_FLOAT: "floats", _INT64: "int64s"}.get(x.dtype)
    require(_only(call, "imputed_") == f"imputed_value_{kind}", "the values are of another type")
    require(x.ndim == 2, "the input is not a matrix of samples")
    call.spend(10 * x.shape[1])
    _gives(call, *x.shape, dtype=x.dtype)


def _scaler(call: Call) -> None:
    rows, columns = _samples(call)
    require(_lengths(call, "offset", "scale") in ([1, 1], [columns] * 2), "the scales do not fit")
    _gives(call, rows, columns)


def _normalizer(call: Call) -> None:
    _gives(call, *_samples(call))
    x = call[0]
    require(call.attrs["norm"] != "MAX" or x.min() >= 0, "runtimes differ on a negative maximum")
    sizes = abs(x).max(axis=1)
    require(((sizes == 0) | ((sizes > 1e-15) & (sizes < 1e15))).all(), "a norm is out of range")


def _label_encoder(call: Call) -> None:
    attrs = call.attrs
    if call.version == 1:
        names = attrs["classes_strings"]
        attrs |= {"cats_strings": names, "cats_int64s": [*range(len(names))]}
        _category_mapper(call)
        return
    keys, values = (attrs[_only(call, prefix)] for prefix in ("keys_", "values_"))
    if isinstance(values, Tensor):
        dtype, values, default = values.dtype, values.array.tolist(), attrs["default_tensor"]
        require(default.dtype == dtype, "the default is of another type")
        default = default.array.item()
    else:
        kind = _only(call, "values_").removeprefix("values_")[:-1]
        require("default_tensor" not in attrs, "runtimes differ on a default of another form")
        dtype, default = _DTYPES[kind], attrs[f"default_{kind}"]
    _look_up(
        call, keys.array.tolist() if isinstance(keys, Tensor) else keys, values, default, dtype
    )


def _category_mapper(call: Call) -> None:
    numbers, names = call.attrs["cats_int64s"], call.attrs["cats_strings"]
    if call[0].dtype.hasobject:
        _look_up(call, names, numbers, call.attrs["default_int64"], _INT64)
    else:
        _look_up(call, numbers, names, call.attrs["default_string"], _TEXT)


def _look_up(call: Call, keys: list[Any], values: list[Any], default: Any, dtype: Any) -> None:
    """Restate a mapping as a LabelEncoder that gives positions in a table of the values."""
    require(len(keys) == len(values), "needs a value for each key")
    _keys(call, keys)
    kind = {str: "strings", int: "int64s", float: "floats"}[type(keys[0])]
    require(kind != "floats" or call[0].dtype == _FLOAT, "the keys are not float32")
    call.type, call.version = "LabelEncoder", 2
    call.attrs = {f"keys_{kind}": keys, "values_int64s": [*range(len(keys))], "default_int64": -1}
    results = np.array([*values, default], dtype)
    call.finish = lambda positions: np.asarray(results[positions], dtype)
    _gives(call, *call[0].shape, dtype=dtype)


def _one_hot_encoder(call: Call) -> None:
    categories = call.attrs[_only(call, "cats_")]
    call.require_choice("zeros", 0, 1)
    _keys(call, categories)
    _gives(call, *call[0].shape, len(categories))


def _linear(call: Call, targets: int) -> None:
    rows, columns = _samples(call)
    call.attrs.setdefault("intercepts", [0.0] * targets)
    fits = _lengths(call, "coefficients", "intercepts") == [targets * columns, targets]
    require(fits, "needs coefficients and an intercept for each target or class")
    call.spend(PRODUCT * rows * columns * targets + columns * targets)
    _gives(call, rows, targets)


def _linear_regressor(call: Call) -> None:
    call.require_choice("post_transform", "NONE")
    _linear(call, call.attrs["targets"])


def _linear_classifier(call: Call) -> None:
    _linear(call, _classes(call, least=2))


def _classes(call: Call, least: int) -> int:
    """How many a classifier has. It will decline a sample on which the best two are close."""
    labels = call.attrs[_only(call, "classlabels_")]
    require(len(labels) >= least, "runtimes differ on the scores of so few classes")
    _require_plain(labels)
    call.require_choice("post_transform", "NONE", "LOGISTIC", "SOFTMAX")
    call.outputs[0] = TensorDesc(_TEXT if isinstance(labels[0], str) else _INT64, call[0].shape[:1])
    call.spend(len(call[0]) * len(labels))
    call.finish = _decided
    return len(labels)


def _decided(result: Array) -> Array:
    if result.ndim == 2:
        second, best = np.sort(result)[:, -2:].T
        is_clear = best - second > _MARGIN * np.maximum(abs(best), 1)
        require(is_clear.all(), "two classes score so much alike that rounding decides")
    return result


def _support_vector_regressor(call: Call) -> None:
    rows, columns = _samples(call)
    call.require_choice("post_transform", "NONE")
    call.require_choice("one_class", 0)
    count = call.attrs["n_supports"]
    expected = [count or columns, count * columns, 1, 3]
    lengths = _lengths(call, "coefficients", "support_vectors", "rho", "kernel_params")
    require(lengths == expected, "the support vectors do not fit")
    require(call.attrs["kernel_params"][2] % 1 == 0, "runtimes differ on a fractional degree")
    call.spend(rows * (count + 1) * (10 + ELEMENT * columns))
    _gives(call, rows, 1)


def _forest(call: Call, prefix: str, targets: int) -> None:
    """The trees of a TreeEnsembleRegressor or TreeEnsembleClassifier."""
    rows, columns = _samples(call)
    attrs = call.attrs
    require(not any(name.endswith("_as_tensor") for name in attrs), "its numbers are tensors")
    require(_lengths(call, "base_values") in ([0], [targets]), "needs a base value for each target")
    names = ("treeids", "modes", "featureids", "truenodeids", "falsenodeids", "nodeids", "values")
    nodes = list(zip(*[attrs[f"nodes_{name}"] for name in names], strict=True))
    weights = list(
        zip(*[attrs[f"{prefix}_{n}"] for n in ("treeids", "nodeids", "ids")], strict=True)
    )
    call.spend((2 + rows) * (len(nodes) + len(weights)))
    branches = [node for node in nodes if node[1] != "LEAF"]
    roots = {node[0]: node[5] for node in reversed(nodes)}
    _require_trees([*roots.items(), *[(node[0], to) for node in branches for to in node[3:5]]])
    require(len({(node[0], node[5]) for node in nodes}) == len(nodes), "a node's id is repeated")
    require(len(set(weights)) == len(weights), "runtimes differ on a leaf with two like weights")
    require_within(np.array([node[2] for node in branches]), 0, columns)
    require_within(np.array(attrs[f"{prefix}_ids"]), 0, targets)
    _gives(call, rows, targets)


def _require_trees(entered: list[Any]) -> None:
    """The library would never leave a cycle, and builds a shared node anew for each way to it."""
    require(len(set(entered)) == len(entered), "its nodes do not form trees")


def _forest_regressor(call: Call) -> None:
    call.require_choice("post_transform", "NONE")
    call.require_choice("aggregate_function", "SUM", "AVERAGE")
    attrs = call.attrs
    _forest(call, "target", attrs["n_targets"])
    nodes = zip(attrs["nodes_treeids"], attrs["nodes_modes"], strict=True)
    leaves = Counter(tree for tree, mode in nodes if mode == "LEAF")
    weights = Counter(zip(attrs["target_treeids"], attrs["target_ids"], strict=True))
    scored = {target for (tree, target), count in weights.items() if count == leaves[tree]}
    is_plain = len(scored) == attrs["n_targets"] or not any(attrs.get("base_values", ()))
    require(is_plain, "runtimes differ on the base value of a target that gets no score")


def _forest_classifier(call: Call) -> None:
    _forest(call, "class", _classes(call, least=3))
    require(len(set(call.attrs["class_ids"])) > 1, "runtimes differ on weights for a single class")
    is_scored = call.attrs.get("base_values") or min(call.attrs["class_weights"]) >= 0
    require(is_scored, "runtimes differ on whether a class without a score can win")


def _tree_ensemble(call: Call) -> None:
    rows, columns = _samples(call)
    attrs = call.attrs
    call.require_choice("post_transform", 0)
    call.require_choice("aggregate_function", 0, 1)
    require(attrs["nodes_modes"].array.max() < _TREE_MEMBER, "it tests for membership of a set")
    sides = [
        list(zip(attrs[f"nodes_{side}leafs"], attrs[f"nodes_{side}nodeids"], strict=True))
        for side in ("true", "false")
    ]
    roots = attrs["tree_roots"]
    require(all(sides[0][at] != sides[1][at] for at in roots), "runtimes differ on a lone leaf")
    _require_trees([*roots, *[to for side in sides for is_leaf, to in side if not is_leaf]])
    require(min(*roots, *[to for side in sides for _, to in side]) >= 0, "an id is negative")
    require_within(np.array(attrs["nodes_featureids"]), 0, columns)
    require_within(np.array(attrs["leaf_targetids"]), 0, attrs["n_targets"])
    call.spend((10 + rows) * len(sides[0]) + 20 * (rows + 5) * len(roots))
    _gives(call, rows, attrs["n_targets"], dtype=call[0].dtype)


RULES = table(
    ("ArrayFeatureExtractor", _extractor),
    ("Binarizer", _binarizer),
    ("CategoryMapper", _category_mapper),
    ("FeatureVectorizer", _vectorizer),
    ("Imputer", _imputer),
    ("LabelEncoder", _label_encoder),
    ("LinearClassifier", _linear_classifier),
    ("LinearRegressor", _linear_regressor),
    ("Normalizer", _normalizer),
    ("OneHotEncoder", _one_hot_encoder),
    ("SVMRegressor", _support_vector_regressor),
    ("Scaler", _scaler),
    ("TreeEnsemble", _tree_ensemble),
    ("TreeEnsembleClassifier", _forest_classifier),
    ("TreeEnsembleRegressor", _forest_regressor),
)
