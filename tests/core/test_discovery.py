import subprocess
import sys

import pytest

from gekernel_core import GekernelError, Kernel, OpDesc, discover
from support.installed import Site


def names(registry):
    return [plugin.name for plugin in registry.plugins]


def answer(registry, version=None):
    return registry.compute(OpDesc("Op", domain="com.acme", version=version), []).unwrap()[0].array


def test_our_plugins_load_in_order_without_problems(registry):
    assert registry.problems == ()
    assert names(registry) == sorted(names(registry))
    assert {"cast", "range", "slice", "reshape", "bcast", "onnx"} <= set(names(registry))


def test_discovery_imports_no_model_format():
    code = "import sys, gekernel_core; gekernel_core.discover(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"onnx", "onnxruntime", "google.protobuf", "tensorboard", "tensorflow", "rich", "click"}
    assert "gekernel_onnx" in modules
    assert not heavy.intersection(modules)


def test_a_plugin_is_found_by_its_entry_point(site):
    site.kernel("mine", "return [Tensor(7)]")
    registry = discover(only=["mine"])
    (plugin,) = registry.plugins
    assert (plugin.name, plugin.distribution, plugin.version) == ("mine", "acme-mine", "1.2")
    assert answer(registry) == 7


def test_each_registry_is_fresh():
    discover(only=[]).register("Op", Kernel())
    assert discover(only=[]).kernels == ()


def test_only_and_exclude(site):
    site.install("noisy", "raise SystemExit('was imported')")
    assert names(discover(only=["range", "cast"])) == ["cast", "range"]
    assert names(discover(only="range")) == ["range"]
    assert names(discover(only=["range", "cast"], exclude=["cast"])) == ["range"]
    assert discover(exclude=["noisy"]).problems == ()


@pytest.mark.parametrize("keyword", ["only", "exclude"])
def test_an_unknown_name_suggests_the_nearest(keyword):
    with pytest.raises(GekernelError, match=r"'rnage'\. Did you mean 'range'\? Installed: "):
        discover(**{keyword: ["rnage"]})


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_the_first_name_wins_a_conflict(site, order):
    for name in order:
        site.kernel(name, f"return [Tensor({name!r})]")
    registry = discover(only=order)
    (problem,) = registry.problems
    assert answer(registry) == "a"
    assert problem.distribution == "acme-b"
    assert "conflicts with the com.acme::Op kernel of plugin 'a' (acme-a)" in problem.cause


def test_two_distributions_may_use_one_name(site):
    site.kernel("same", "return [Tensor(2)]", distribution="second", versions=[2, 3])
    site.kernel("same", "return [Tensor(1)]", distribution="first", versions=[1, 2])
    registry = discover(only=["same"])
    assert [answer(registry, version) for version in (1, 2, 3)] == [1, 1, 2]
    assert [problem.distribution for problem in registry.problems] == ["second"]


def test_different_versions_do_not_conflict(site):
    site.kernel("a", "return [Tensor(1)]", versions=range(1, 13))
    site.kernel("b", "return [Tensor(2)]", versions=range(13, 2**64))
    registry = discover(only=["a", "b"])
    assert (answer(registry, 12), answer(registry, 13), registry.problems) == (1, 2, ())


@pytest.mark.parametrize("name", ["aaa", "zzz"])
def test_override_wins_wherever_it_loads(site, name):
    site.kernel(name, "return [Tensor(0)]", op="Range", domain="ge", override=True)
    registry = discover(only=[name, "range"])
    assert (registry.find("Range").plugin.name, registry.problems) == (name, ())


def test_two_overrides_conflict(site):
    for name in "ab":
        site.kernel(name, f"return [Tensor({name!r})]", override=True)
    registry = discover(only=["a", "b"])
    assert (answer(registry), len(registry.problems)) == ("a", 1)


def test_a_distribution_that_is_on_the_path_twice_loads_once(site, tmp_path, monkeypatch):
    site.kernel("mine", "return [Tensor(1)]")
    earlier = Site(tmp_path / "earlier")
    earlier.kernel("mine", "return [Tensor(2)]")
    monkeypatch.syspath_prepend(earlier.folder)
    registry = discover(only=["mine"])
    assert (answer(registry), registry.problems) == (2, ())


def test_damaged_metadata_stops_nobody_else(site):
    (site.kernel("cut", "pass") / "entry_points.txt").write_text("[gekernel]\nhalf a line")
    (site.kernel("other", "pass") / "entry_points.txt").write_text("[console_scripts]\nhalf")
    (site.kernel("binary", "pass") / "entry_points.txt").write_bytes(b"\xff\xfe")
    (site.kernel("nameless", "return [Tensor(7)]") / "METADATA").unlink()
    registry = discover()
    (problem,) = registry.problems
    assert problem.distribution == "acme-cut"
    assert "entry points cannot be read" in problem.cause
    assert registry.find("Range")
    assert answer(registry) == 7


def test_an_optional_hook_of_a_later_release_is_ignored(site):
    source = """
        @hookimpl(optionalhook=True)
        def gekernel_register_passes(register): ...

        @hookimpl
        def gekernel_register_kernels(register):
            register("Op", Kernel())
        """
    site.install("ahead", source)
    registry = discover(only=["ahead"])
    assert (len(registry.kernels), registry.problems) == (1, ())
