"""Constants and placeholders. The reader describes them."""

from gekernel_tensorflow._ops.common import Family

ops = Family(pure=False)

ops.declare("Const Placeholder PlaceholderV2", "", "dtype")
ops.declare("PlaceholderWithDefault", "dtype", "dtype")
