"""Kernels for gekernel that gather, join, split and fill tensors."""

from gekernel_array._fill import BroadcastTo, Empty, Fill, Identity, Tile
from gekernel_array._gather import GatherElements, GatherNd, GatherV2
from gekernel_array._join import ConcatOffset, ConcatV2, Pack, SplitV, Unpack
from gekernel_array._pad import PadV3, Trilu
from gekernel_array._scatter import DynamicStitch, InvertPermutation, TensorScatter
from gekernel_array._select import ListDiff, ReverseV2, SelectV2
from gekernel_core import RegisterKernel, hookimpl

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("BroadcastTo", BroadcastTo())
    register("ConcatOffset", ConcatOffset())
    register("ConcatV2", ConcatV2())
    register("DynamicStitch", DynamicStitch())
    register("Empty", Empty())
    register("Fill", Fill())
    register("GatherElements", GatherElements())
    register("GatherNd", GatherNd())
    register("GatherV2", GatherV2())
    register("Identity", Identity())
    register("InvertPermutation", InvertPermutation())
    register("ListDiff", ListDiff())
    register("Pack", Pack())
    register("PadV3", PadV3())
    register("PlaceholderWithDefault", Identity(can_be_fed=True))
    register("ReverseV2", ReverseV2())
    register("SelectV2", SelectV2())
    register("SplitV", SplitV())
    register("TensorScatter", TensorScatter())
    register("Tile", Tile())
    register("Trilu", Trilu())
    register("Unpack", Unpack())
