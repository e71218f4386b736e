from pathlib import Path

import numpy as np

from disvae_cli.config.plugins import failure_text

PLUGIN = """import numpy as np
from disvae_cli.plugin import Metric, register

def broken(codes):
    return np.linalg.inv(codes)

register(Metric("broken", broken, needs_labels=False))
"""


def test_an_error_in_a_running_plugin_shows_its_file_and_line(disvae, monkeypatch):
    monkeypatch.delenv("DISVAE_DEBUG")
    Path("mine.py").write_text(PLUGIN)
    np.save("codes.npy", np.random.default_rng(0).normal(size=(20, 3)))
    error = disvae("evaluate", "codes.npy", "--plugin", "mine.py", "--metrics", "broken", status=1).err
    assert "LinAlgError" in error and "mine.py,line5" in "".join(error.split())


def test_other_errors_blame_no_plugin():
    try:
        np.linalg.inv(np.ones(3))
    except ValueError as error:
        assert "plug-in" not in failure_text(error)
