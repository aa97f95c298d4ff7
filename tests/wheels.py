"""Environments that have the installed wheel, and not the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def borrowing_environment(folder):
    """An environment that finds this one's packages, except an editable install."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    # A folder on the path, unlike site-packages itself, has its .pth files ignored.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"


def with_the_wheel(folder):
    """Returns its Python."""
    python, source = borrowing_environment(folder), folder / "source"
    shutil.copytree(ROOT / "normdnn_keras", source / "normdnn_keras")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps"]
    subprocess.run([*install, "--ignore-installed", source], check=True, cwd=folder)
    shutil.rmtree(source)
    return python
