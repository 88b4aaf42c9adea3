"""The package as users get it: built, installed without extras, and run away from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = {"ofr_sdk": "", "export": "ofr_sdk/", "plugins": "ofr_sdk/", "training": "ofr_sdk/"}


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, source)
    return next(folder.glob("*-py3-none-any.whl"))


def test_the_wheel_holds_every_file_under_one_name(source, wheel):
    expected = {
        prefix + path.relative_to(source).as_posix()
        for folder, prefix in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_restores_without_torch(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    program = (
        "import sys; sys.modules.update(torch=None, onnx=None, safetensors=None)\n"
        "from ofr_sdk import cli; print(cli.__file__); sys.exit(cli.main(['demo']))"
    )
    assert str(tmp_path) in run(sys.executable, "-c", program, cwd=tmp_path)
    assert (tmp_path / "ofr-demo" / "before-after.png").stat().st_size > 10_000


def test_help_loads_no_heavy_library():
    program = (
        "import sys, contextlib; from ofr_sdk.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "print({'numpy', 'cv2', 'av', 'torch', 'onnxruntime'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", program).endswith("set()\n")


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_environment_restores_film(origin, wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    package = wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    run(programs / "pip", "install", "--no-compile", package)
    assert "torch" not in run(programs / "pip", "list")
    run(programs / "ofr", "demo", cwd=tmp_path)
    run(programs / "ofr", "restore", "ofr-demo/damaged.mkv", "again.mkv", cwd=tmp_path)
    assert (tmp_path / "again.mkv").read_bytes() == (
        tmp_path / "ofr-demo/restored.mkv"
    ).read_bytes()
