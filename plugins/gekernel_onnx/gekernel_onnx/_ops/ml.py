"""The shapes of the ops of `ai.onnx.ml`. Most leave a vector open: runtimes differ on it."""

from math import prod

import numpy as np

from gekernel_core import Dim, NotChanged, OpSet
from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import same_shape
from gekernel_onnx._schema._dtypes import INT64, DType

ops = OpSet("ai.onnx.ml", versions=range(1, 6))

_FLOAT, _TEXT = np.dtype(np.float32), np.dtype(object)

ops.shape("Binarizer", "Imputer")(same_shape)
ops.shape("Normalizer", "Scaler", dtype=lambda node: _FLOAT)(same_shape)


def _encoded_dtype(node: Node) -> DType | None:
    if "values_tensor" in node.attrs:
        dtype: DType = node.attrs["values_tensor"].array.dtype
        return dtype
    for name, dtype in (("floats", _FLOAT), ("int64s", INT64), ("strings", _TEXT)):
        if f"values_{name}" in node.attrs:
            return dtype
    # The first LabelEncoder, like CategoryMapper, maps text to numbers and back.
    given = node.input(0).dtype
    return None if given is None else INT64 if given.hasobject else _TEXT


ops.shape("CategoryMapper", "LabelEncoder", dtype=_encoded_dtype)(same_shape)


@ops.shape("OneHotEncoder", dtype=lambda node: _FLOAT)
def _one_hot(node: Node) -> Shape:
    return (*node.input(0).known_shape, _count(node, "cats_int64s", "cats_strings"))


@ops.shape("ArrayFeatureExtractor")
def _extracted(node: Node) -> Shape:
    x = node.input(0).known_shape
    if not x:
        raise NotChanged("a scalar has no features")
    return (*(x[:-1] or [1]), prod(node.input(1).known_shape))


@ops.shape("FeatureVectorizer", dtype=lambda node: _FLOAT)
def _vectorized(node: Node) -> Shape:
    return _rows(node), sum(node.attrs.get("inputdimensions", [Dim.size()]))


@ops.shape("LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor", dtype=lambda node: _FLOAT)
@ops.shape("TreeEnsemble")
def _regressed(node: Node) -> Shape:
    if node.type.startswith("Tree"):
        return _rows(node), node.attrs.get("n_targets", Dim.size())
    return _rows(node), node.attrs.get("targets", 1)


def _label_and_score(node: Node) -> list[DType]:
    return [_TEXT if node.attrs.get("classlabels_strings") else INT64, _FLOAT]


@ops.shape("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier", dtype=_label_and_score)
def _classified(node: Node) -> list[Shape]:
    classes = _count(node, "classlabels_strings", "classlabels_ints", "classlabels_int64s")
    if node.type == "LinearClassifier":
        # Two classes may share one set of coefficients, and still get a score each.
        sets = len(node.attrs.get("intercepts", ()))
        is_plain = sets == classes or (sets, classes) == (1, 2)
    else:
        # Without probabilities, an SVM scores each pair of classes.
        is_plain = node.type != "SVMClassifier" or bool(node.attrs.get("prob_a"))
    return [(_rows(node),), (_rows(node), classes if is_plain else Dim.size())]


def _rows(node: Node) -> int | Dim:
    shape = node.input(0).known_shape
    if len(shape) != 2:
        raise NotChanged("the input is not a matrix of samples")
    return shape[0]


def _count(node: Node, *names: str) -> int | Dim:
    """The length of the one among these lists that the node has."""
    lengths = [len(node.attrs[name]) for name in names if node.attrs.get(name)]
    return lengths[0] if len(lengths) == 1 else Dim.size()
