import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest


def test_version_and_help(gekernel):
    assert gekernel("--version").out == f"gekernel {version('gekernel-core')}\n"
    commands = re.findall(r"^  (\w+)  ", gekernel("--help").out, re.M)
    assert commands == ["fold", "inspect", "kernels", "new", "plugins"]
    for command in commands:
        assert gekernel(command, "-h").out.startswith(f"Usage: gekernel {command}")
    bare = gekernel()
    assert (bare.status, bare.err) == (2, gekernel("--help").out)
    assert "No such command 'flod'" in gekernel("flod").refusal(2)


def test_help_loads_no_plugin_and_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gekernel_core", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("Usage: gekernel ")
    assert "gekernel_core.cli" in modules
    heavy = {"onnx", "gekernel_onnx", "rich", "ml_dtypes", "gekernel_core.folding"}
    assert not modules & heavy


def test_plugins(gekernel, registry):
    rules = sum(rule.plugin.name == "onnx" for rule in registry.rules)
    assert [
        line.split() for line in gekernel("plugins", "--only", "range,onnx").out.splitlines()
    ] == [
        ["Plugin", "Distribution", "Version", "Kernels", "Rules", "Formats"],
        ["onnx", "gekernel-onnx", version("gekernel-onnx"), "0", str(rules), "ONNX"],
        ["range", "gekernel-range", version("gekernel-range"), "1", "0"],
    ]


def test_json_is_all_that_is_printed(site, gekernel):
    source = """
        print("Thank you for choosing Acme!")

        @hookimpl
        def gekernel_register_kernels(register):
            register("Op", type("Op", (Kernel,), {"compute": print})())
        """
    site.install("mine", source)
    mine = {"name": "mine", "distribution": "acme-mine", "version": "1.2"}
    assert json.loads(gekernel("plugins", "--json", "--only", "mine").out) == {
        "plugins": [{**mine, "frontends": [], "kernels": 1, "rules": 0}],
        "problems": [],
    }


@pytest.mark.parametrize(
    ("versions", "shown"),
    [
        (None, "all"),
        (7, "7"),
        ([9, 1], "1,9"),
        (range(1, 4), "1-3"),
        (range(3, 0, -1), "1-3"),
        (range(1, 6, 2), "1-5 by 2"),
    ],
)
def test_kernels(site, gekernel, versions, shown):
    site.kernel("mine", "pass", versions=versions)
    row = gekernel("kernels", "--only", "mine").out.splitlines()[1]
    assert re.split(r"  +", row) == ["com.acme", "Op", shown, "mine", "compute"]
    (listed,) = json.loads(gekernel("kernels", "--only", "mine", "--json").out)
    assert (listed["type"], listed["versions"], listed["methods"]) == ("Op", shown, ["compute"])


def test_every_kernel_is_listed(gekernel, registry):
    assert gekernel("kernels").out.splitlines().index("") == 1 + len(registry.kernels)
    listed = json.loads(gekernel("kernels", "--json", "--exclude", "range").out)
    assert len(listed) == len(registry.kernels) - 1


@pytest.mark.parametrize("command", ["plugins", "kernels"])
def test_with_nothing_loaded_it_says_what_to_install(gekernel, registry, command):
    everything = [plugin.name for plugin in registry.plugins]
    assert "Install gekernel-" in gekernel(command, "--exclude", *everything).out
    assert "Did you mean 'cast'?" in gekernel(command, "--only", "cats").refusal()


def test_rules(site, gekernel):
    source = """
        ops = OpSet("com.acme", versions=range(1, 3))
        ops.infer("Op", pure=True)(print)
        ops.rewrite("Op", group="fuse")(max)

        @hookimpl
        def gekernel_register_ops(register):
            register(ops)
        """
    site.install("mine", source)
    for more in ((), ("--rules",)):
        row = gekernel("kernels", "--only", "mine", *more).out.splitlines()[-1]
        rules = "pure, shape, rewrite max (fuse)"
        assert re.split(r"  +", row) == ["com.acme", "Op", "1-2", "mine", rules]
    assert json.loads(gekernel("kernels", "--only", "mine", "--json").out) == []
    listed = json.loads(gekernel("kernels", "--only", "mine", "--json", "--rules").out)
    assert [rule["kind"] for rule in listed] == ["pure", "infer", "rewrite"]
    assert gekernel("plugins", "--only", "mine").out.split()[-2:] == ["0", "3"]
