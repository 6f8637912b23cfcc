import shutil
import sys

import pytest
from install.fresh import ROOT, UV, run


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A git repository of the working tree's sources."""
    clone = tmp_path_factory.mktemp("home") / "gekernel"
    for folder in ("gekernel_core", "plugins", "examples"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, clone)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for args in (("init",), ("add", "."), (*identity, "commit", "--no-gpg-sign", "-m", "Copy")):
        run("git", *args, cwd=clone)
    return clone


@pytest.fixture(scope="session")
def dist(clone, tmp_path_factory):
    """Every sdist, and the wheel that is built from it."""
    dist = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--all-packages", "--python", sys.executable, "-o", dist, cwd=clone)
    return dist


@pytest.fixture
def venv(tmp_path):
    """An environment that holds nothing but pip."""
    venv = tmp_path / "venv"
    run(UV, "venv", "--seed", "--python", sys.executable, venv, cwd=tmp_path)
    yield venv
    shutil.rmtree(venv)


@pytest.fixture
def install(dist, venv):
    """Installs our wheels by their paths, so that no index is asked for our names."""

    def call(*names, also=()):
        wheels = [wheel for name in names for wheel in dist.glob(f"gekernel_{name}-*.whl")]
        assert len(wheels) == len(names)
        run(UV, "pip", "install", "--python", venv, *wheels, *also, cwd=venv)

    return call
