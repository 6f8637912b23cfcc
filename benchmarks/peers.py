"""Runs another tool as its manual shows: python -m benchmarks.peers TOOL SOURCE TARGET"""

import sys
from collections.abc import Callable


def _onnxsim(source: str, target: str) -> None:
    import onnx
    from onnxsim import simplify

    onnx.save(simplify(onnx.load(source))[0], target)


def _onnxslim(source: str, target: str) -> None:
    import onnx
    from onnxslim import slim

    onnx.save(slim(onnx.load(source)), target)


def _onnxscript(function: str) -> Callable[[str, str], None]:
    def run(source: str, target: str) -> None:
        import onnx_ir
        from onnxscript import optimizer

        model = onnx_ir.load(source)
        getattr(optimizer, function)(model)
        onnx_ir.save(model, target)

    return run


def _polygraphy(source: str, target: str) -> None:
    import onnx
    from polygraphy.backend.onnx import fold_constants

    onnx.save(fold_constants(onnx.load(source)), target)


def _onnxruntime(source: str, target: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = target
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _load_and_save(source: str, target: str) -> None:
    import onnx

    onnx.save(onnx.load(source), target)


BARE = "onnx.load and save"
PEERS = {
    "onnxruntime basic": _onnxruntime,
    "onnxscript fold_constants": _onnxscript("fold_constants"),
    "onnxscript optimize": _onnxscript("optimize"),
    "onnxsim": _onnxsim,
    "onnxslim": _onnxslim,
    "polygraphy": _polygraphy,
    BARE: _load_and_save,
}

if __name__ == "__main__":
    tool, *paths = sys.argv[1:]
    PEERS[tool](*paths)
