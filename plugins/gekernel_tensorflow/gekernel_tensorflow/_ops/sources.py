"""Constants and placeholders. The reader describes them."""

from gekernel_tensorflow._ops.common import Family

ops = Family(pure=False)

ops.define("Const Placeholder PlaceholderV2", "", "dtype")
ops.define("PlaceholderWithDefault", "dtype", "dtype")
