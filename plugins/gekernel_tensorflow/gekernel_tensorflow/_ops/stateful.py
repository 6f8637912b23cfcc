"""Ops that have state or an effect, or are there in order to fail."""

from gekernel_tensorflow._ops.common import Family, same, spelled

ops = Family(pure=False)

ops.define("Assert", "=BOOL T*", "")
ops.define("PrintV2", "=STRING", "")
ops.define("Print", "T U*")(same)
ops.define("CheckNumerics EnsureShape RandomShuffle", "T")(same)
ops.define("RandomUniform RandomStandardNormal TruncatedNormal", "T", "dtype")(spelled)
ops.define("RandomUniformInt", "T Tout Tout", "Tout")(spelled)
ops.define("ReadVariableOp", "=RESOURCE", "dtype", allocates=True)
ops.define("ResourceGather", "=RESOURCE Tindices", "dtype", allocates=True)
ops.define("VarHandleOp HashTableV2 MutableHashTableV2", "", "=RESOURCE")
ops.define("FIFOQueueV2 Iterator IteratorV2 OneShotIterator", "", "=RESOURCE")
