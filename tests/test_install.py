"""Clean installs, outside the checkout. They download packages, so they run on request."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def call(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.on_request
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_trains_and_reports(source, tmp_path):
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, disvae, package = tmp_path / "env/bin/pip", tmp_path / "env/bin/disvae", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    call(pip, "install", "--no-compile", f"torch=={version('torch').partition('+')[0]}", package, cwd=tmp_path)
    assert "beta-vae" in call(disvae, "train", "--data", "square", "--steps", 50, cwd=tmp_path)
    call(disvae, "report", "-o", "report.html", cwd=tmp_path)
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")
