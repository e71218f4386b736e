import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.small_runs", "tests.pages"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
# The suite runs one worker for each core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["DISVAE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_plugin_outlives_its_test():
    from disvae_cli.config import plugins
    from disvae_cli.config.catalog import Method, Metric, Network, Space, Term

    yield
    plugins._files.clear()
    plugins._in_memory.clear()
    for catalog in (kind.catalog for kind in (Method, Metric, Network, Space, Term)):
        for name in [name for name, entry in catalog.items() if not entry.is_built_in]:
            del catalog[name]


@pytest.fixture
def disvae(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and check its exit status."""
    from disvae_cli.cli.app import run

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISVAE_DEBUG", "1")

    def call(*words, status=0):
        capsys.readouterr()
        outcome = Outcome(run([str(word) for word in words]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture(scope="session")
def reference_dir():
    if not (folder := os.environ.get("DISVAE_REFERENCE_DIR")):
        pytest.skip("DISVAE_REFERENCE_DIR is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def sprites_run(tmp_path_factory):
    """The folder of a briefly trained run on sprites. Copy it before changing anything in it."""
    from disvae_cli import train

    folder = tmp_path_factory.mktemp("shared") / "run"
    train(steps=200, batch_size=32, beta=1, out=folder)
    return folder
