"""Two ops of an accelerator. Each definition is the op's fusion, shapes, value and check."""

from gekernel_core import OpSet, hookimpl

npu = OpSet("com.npu", versions=1)


@npu.define("Gelu", fuse="npu")
def gelu(op, x):
    return x * 0.5 * (1 + op.Erf(x / 2**0.5))


def has_vectors(node, build):
    """The device takes one scale and one bias for each channel."""
    x, scale, bias = node.operands
    return scale.shape == bias.shape == x.known_shape[-1:]


@npu.define("LayerNorm", fuse="npu", when=has_vectors)
def layer_norm(op, x, scale=1, bias=0, *, epsilon):
    centred = x - op.ReduceMean(x, axes=[-1])
    variance = op.ReduceMean(centred**2, axes=[-1])
    return centred / op.Sqrt(variance + epsilon) * scale + bias


@hookimpl
def gekernel_register_ops(register):
    register(npu)
