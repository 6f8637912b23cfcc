"""A BatchNormalization goes into a layer that lies behind views, or that shares its weights."""

from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.floors import rewrites
from support.folded import parse

from .layers import Numbers

RANDOM = st.randoms(use_true_random=True)
FUSED = {"sizes": [{"N": 3}, {"N": 1}, {"N": 0}], "fuse": True}
NORMALIZE = "BatchNormalization({}, g, o, m, v)"


@rewrites(0.3, 0.8)
@given(RANDOM)
def test_behind_views_that_keep_the_channels_apart(registry, random):
    make = Numbers(seed=random.randrange(99))
    layer = random.choice(["t = MatMul(x, w)", "p = MatMul(x, w) t = Add(p, b)"])
    # The layer gives [N, 2, 2, 2], so only the strides tell which axis has its channels.
    views, keeps_channels = random.choice(
        [
            ("u = Flatten<axis = 3>(t)", True),
            ("u = Transpose<perm = [0, 3, 1, 2]>(t)", True),
            ("r = Reshape(t, rows) u = Transpose<perm = [0, 2, 1]>(r)", True),
            ("r = Transpose<perm = [0, 3, 1, 2]>(t) u = Reshape(r, columns)", True),
            ("u = Reshape(t, columns)", False),
            ("u = Transpose<perm = [0, 2, 1, 3]>(t)", False),
            ("u = Flatten<axis = 3>(t) y2 = Neg(u)", False),
        ]
    )
    constants = {"w": make.any(3, 2), "b": make.any(2), **make.statistics(2)}
    constants |= {"rows": [-1, 4, 2], "columns": [-1, 2, 4]}
    nodes = f"{layer} {views} y = {NORMALIZE.format('u')}"
    left = ops_left(registry, {"x": ["N", 2, 2, 3]}, nodes, constants=constants, **FUSED)
    assert ("BatchNormalization" not in left) == keeps_channels
    return keeps_channels


@rewrites(0.3, 0.8)
@given(RANDOM)
def test_behind_layers_that_share_their_weights(fold, random):
    make, count = Numbers(seed=random.randrange(99)), random.randint(2, 3)
    op = random.choice(["Conv", "ConvTranspose"])
    tails = [NORMALIZE] * count
    if not (is_alike := random.random() < 0.6):
        tails[random.randrange(count)] = random.choice(
            [
                "Neg({})",
                "BatchNormalization({}, o, g, m, v)",
                "BatchNormalization<epsilon = 0.5>({}, g, o, m, v)",
            ]
        )
    nodes = " ".join(
        f"t{at} = {op}(x{at}, w) y{at} = {tail.format(f't{at}')}" for at, tail in enumerate(tails)
    )
    inputs, outputs = (", ".join(f"float[N, 2, 3] {v}{at}" for at in range(count)) for v in "xy")
    weights = {"w": make.any(2, 2, 1), **make.statistics(2)}
    folded = fold(parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **weights), fuse=True)
    folded.agrees(*({f"x{at}": make.any(n, 2, 3) for at in range(count)} for n in (0, 1, 2)))
    assert len({node.input[1] for node in folded.model.graph.node if node.op_type == op}) == 1
    assert ("BatchNormalization" not in folded.ops) == is_alike
    return is_alike
