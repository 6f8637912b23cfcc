import errno
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest

from gekernel_core import OpDesc, Tensor, discover
from support.custom_model import op_types, save_expanded_scale


def new(gekernel, folder, op="Scale", domain="com.acme"):
    return gekernel("new", f"--op={op}", f"--domain={domain}", "--", folder)


@pytest.mark.parametrize(
    ("folder", "op", "domain"),
    [
        ("acme-scale", "Scale", "com.acme"),
        ("gekernel-Acme.Ops", "my_op.v2", "ai.onnx"),
        ("class", "None", "a/b:c"),
        ("deep/er/9 lives", "Kernel", "x"),
        ("-\u65e5\u672c-", "_Fused::Tensor", "tensorflow"),
        ("numpy", "Case", "com.acme"),
        ("gekernel", "Acme", "com.acme"),
        (".", "import", "com.acme"),
    ],
)
def test_the_plugin_works_and_its_tests_pass(gekernel, site, monkeypatch, folder, op, domain):
    assert new(gekernel, folder, op, domain).status == 0
    root = Path(folder).resolve()
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    ((name, package),) = project["entry-points"]["gekernel"].items()
    assert project["name"].replace("-", "_") == package
    assert (root / project["readme"]).is_file()

    (site.install(name, "") / "entry_points.txt").write_text(f"[gekernel]\n{name} = {package}")
    site.modules.append(package)
    monkeypatch.syspath_prepend(root)
    call = OpDesc(op, domain=domain, attrs={"factor": 3})
    (y,) = discover(only=[name]).compute(call, [Tensor(np.float16([2]))]).unwrap()
    assert repr(y) == "Tensor(float16[1], [6.])"

    (path,) = root.glob("tests/test_*.py")
    tests = runpy.run_path(path)
    tests["test_gekernel_discovers_the_plugin"]()
    for test in (tests["test_kernel"], tests["test_rules"]):
        for parameter in test.pytestmark[0].args[1]:
            test(*parameter.values)


def test_dims_flow_through_the_new_op(gekernel, site):
    new(gekernel, "acme")
    site.install("acme", Path("acme/gekernel_acme/__init__.py").read_text())
    save_expanded_scale("in.onnx")
    assert gekernel("fold", "in.onnx", "-o", "without.onnx", "--exclude", "acme").status == 0
    assert gekernel("fold", "in.onnx", "-o", "with.onnx").status == 0
    assert sorted(op_types("without.onnx")) == ["Expand", "Scale", "Shape"]
    assert op_types("with.onnx") == ["Scale"]


def test_an_empty_domain_is_the_default_one(gekernel):
    assert "ai.onnx::Scale" in new(gekernel, "mine", domain="").out


def test_the_advice_keeps_pip_off_the_index(gekernel):
    assert "pip install --no-deps -e './my ops'\n" in new(gekernel, "my ops").out


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (("mine", ""), "--op"),
        (("mine", "3D"), "begin with a letter"),
        (("mine", 'A"); import os  #'), "--op"),
        (("mine", "Scale\n"), "--op"),
        (("mine", "Scalé"), "ASCII"),
        (("mine", "Scale", 'a"\nb'), "--domain"),
        (("mine", "Scale", "a\\"), "--domain"),
        (("core",), "gekernel_core is installed"),
        (("gekernel-range",), "gekernel_range is installed"),
        (("n" * 300,), "too long"),
        (("parent/" + "n" * 250,), "too long"),
    ],
)
def test_names_that_are_refused(gekernel, names, cause):
    assert cause in new(gekernel, *names).refusal()
    assert not list(Path().iterdir())


def test_it_overwrites_nothing(gekernel):
    Path("used").mkdir()
    Path("used/README.md").write_text("mine")
    Path("link").symlink_to("nowhere")
    for taken in ("used", "used/README.md", "link", "gone/../used"):
        assert "exists" in new(gekernel, taken).refusal()
    assert "cannot create" in new(gekernel, "used/README.md/below").refusal()
    assert sorted(map(str, Path().rglob("*"))) == ["link", "used", "used/README.md"]
    assert Path("used/README.md").read_text() == "mine"


def test_a_failure_half_way_leaves_nothing(gekernel, monkeypatch):
    mkdir = Path.mkdir

    def until_full(path):
        if path.name == "tests":
            raise OSError(errno.ENOSPC, "No space left on device")
        mkdir(path)

    monkeypatch.setattr(Path, "mkdir", until_full)
    assert "No space left" in new(gekernel, "a/b").refusal()
    assert not list(Path().iterdir())
