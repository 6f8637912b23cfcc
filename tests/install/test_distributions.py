import json
import tarfile
import zipfile
from pathlib import PurePosixPath

import pytest
from install.fresh import run

pytestmark = pytest.mark.install

COMPUTE = """
import numpy as np
from gekernel_core import *

registry = discover()
result = registry.compute(OpDesc({op!r}, attrs={attrs}), [Tensor(np.int32(x)) for x in {inputs}])
print([plugin.name for plugin in registry.plugins], registry.problems)
print(result.status.name, result.reason or [y.array.tolist() for y in result.outputs])
"""
CALLS = {
    "cast": ("Cast", {"dst_type": "float16"}, [[1, 2049]], [[1.0, 2048.0]]),
    "range": ("Range", {}, [0, 10, 3], [[0, 3, 6, 9]]),
    "slice": ("SliceD", {"offsets": [1], "size": [2]}, [[5, 6, 7, 8]], [[6, 7]]),
    "reshape": ("Reshape", {}, [[5, 6], [-1, 1]], [[[5], [6]]]),
    "bcast": ("BroadcastGradientArgs", {}, [[2, 1], [3]], [[1], [0]]),
}


def assert_serves_alone(venv, plugin):
    """The plugin's op computes, and each of the other four is declined with a reason."""
    for name, (op, attrs, inputs, outputs) in CALLS.items():
        code = COMPUTE.format(op=op, attrs=attrs, inputs=inputs)
        declined = f"NOT_CHANGED no installed plugin has a kernel for ge::{op}"
        assert run("python", "-c", code, cwd=venv, venv=venv).splitlines() == [
            f"[{plugin!r}] ()",
            f"SUCCESS {outputs}" if name == plugin else declined,
        ]


@pytest.mark.parametrize("plugin", CALLS)
def test_a_plugin_alone_beside_core_from_wheels(install, venv, plugin):
    install("core", plugin)
    assert_serves_alone(venv, plugin)


def test_the_rules_for_onnxruntimes_ops_load_beside_core_alone(install, venv):
    install("core", "onnx_microsoft")
    code = (
        "import gekernel_core; registry = gekernel_core.discover();"
        "print(sorted({rule.domain for rule in registry.rules}), registry.problems)"
    )
    listed = run("python", "-c", code, cwd=venv, venv=venv)
    assert listed.strip() == "['ai.onnx', 'com.microsoft', 'com.microsoft.nchwc'] ()"


def test_pip_installs_from_a_git_url(clone, venv):
    url = f"git+{clone.as_uri()}"
    run("pip", "install", url, f"{url}#subdirectory=plugins/gekernel_range", cwd=venv, venv=venv)
    assert_serves_alone(venv, "range")


def test_core_alone_has_the_command_and_nothing_else(install, venv):
    install("core")
    listed = run("gekernel", "plugins", "--json", cwd=venv, venv=venv)
    assert json.loads(listed) == {"plugins": [], "problems": []}


def test_what_the_archives_of_core_hold(clone, dist):
    sources = {
        path.relative_to(clone).as_posix()
        for path in (clone / "gekernel_core").rglob("*")
        if path.is_file()
    }
    assert {"gekernel_core/py.typed", "gekernel_core/cli/_template/plugin.py.in"} <= sources
    with zipfile.ZipFile(*dist.glob("gekernel_core-*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
    with tarfile.open(*dist.glob("gekernel_core-*.tar.gz")) as sdist:
        paths = [PurePosixPath(name).parts[1:] for name in sdist.getnames()]
    assert {"/".join(parts) for parts in paths if len(parts) > 1} == sources


def test_every_wheel_is_typed(clone, dist):
    wheels = list(dist.glob("*.whl"))
    assert len(wheels) == 1 + len(list(clone.glob("plugins/*/pyproject.toml")))
    for path in wheels:
        with zipfile.ZipFile(path) as wheel:
            assert f"{path.name.partition('-')[0]}/py.typed" in wheel.namelist()
