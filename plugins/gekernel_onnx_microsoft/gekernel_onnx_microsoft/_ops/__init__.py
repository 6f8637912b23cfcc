"""The rules of the domain com.microsoft, by family."""

from gekernel_core import OpSet

OPS = OpSet("com.microsoft", versions=1)
OPS.shape("Gelu", "QuickGelu", pure=True)(lambda node: node.input(0).shape)
