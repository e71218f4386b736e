"""The shape of the project: its import layers, a light start-up, and its catalog."""

import ast
import inspect
import os
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name

import pytest

import disvae_cli
from disvae_cli.cli.app import COMMANDS
from disvae_cli.config.methods import METHODS
from tests.support import finish, start

PACKAGE = Path(disvae_cli.__file__).parent
LAYERS = [
    {"cli"},
    {"reports"},
    {"sweeps"},
    {"api"},
    {"runs"},
    {"training", "store", "figures"},
    {"core", "metrics", "alignment", "data"},
    {"records", "files"},
    {"config"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
CONFINED = {
    "typer": {"cli"},
    "rich": {"cli"},
    "torch": {"sweeps", "runs", "training", "core"},
    "numpy": DEPTH.keys() - {"config"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")))
def test_imports_go_one_way(package):
    for path in (PACKAGE / package).rglob("*.py"):
        for top, *rest in imports(path):
            assert package in CONFINED.get(top, DEPTH), f"{path} imports {top}"
            if top == "disvae_cli" and rest[0] not in (package, "__version__"):
                assert DEPTH[rest[0]] > DEPTH[package], f"{path} imports {rest[0]}"


def imported_by(*words):
    status, _, err = finish(start(*words, program=[sys.executable, "-X", "importtime", "-m", "disvae_cli"]))
    return status, {line.rpartition("|")[2].strip() for line in err.splitlines()}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_nothing_heavy(command):
    status, modules = imported_by(*command.split(), "--help")
    assert status == 0 and "typer" in modules and not modules & {"torch", "numpy", "h5py"}


def test_info_and_wrong_calls_do_not_import_torch(sprites_run):
    for expected, words in [(0, ["info", sprites_run]), (2, ["train", "--betta"]), (2, ["train", "--method", "x"])]:
        status, modules = imported_by(*words)
        assert status == expected and "torch" not in modules


def test_training_does_not_import_the_compiler(tmp_path):
    status, modules = imported_by("train", "--steps", 1, "--device", "cpu", "--out", tmp_path)
    assert status == 0 and "torch" in modules and "torch._dynamo" not in modules


@pytest.mark.skipif(sys.platform != "linux", reason="torch has GNU OpenMP on Linux alone")
@pytest.mark.parametrize(
    ("own", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_idle_threads_soon_give_up_their_core_unless_told_otherwise(own, spins, tmp_path):
    others = {name: value for name, value in os.environ.items() if name not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    process = start("train", "--steps", 1, "--out", tmp_path, env=others | own | {"OMP_DISPLAY_ENV": "verbose"})
    status, _, err = finish(process)
    assert status == 0 and f"GOMP_SPINCOUNT = '{spins}'" in err


@pytest.mark.parametrize("method", METHODS)
def test_a_methods_options_are_its_constructors(method):
    entry, elsewhere = METHODS[method], {"pairs", "changes", "labelled", "levels", "condition"}
    keywords = inspect.signature(resolve_name(entry.build)).parameters
    assert keywords.keys() - {"spec"} == {*entry.options, *entry.fixed} - elsewhere


def test_no_modules_import_each_other_and_no_folder_is_crowded():
    needs = {}
    for path in PACKAGE.rglob("[!_]*.py"):
        names = {".".join(parts[:length]) for parts in imports(path) for length in (len(parts), len(parts) - 1)}
        needs[".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)] = names
        assert len(list(path.parent.glob("[!_]*.py"))) <= 16, path.parent
    TopologicalSorter(needs).prepare()


def test_every_exported_name_exists():
    assert all(callable(getattr(disvae_cli, name)) for name in disvae_cli.__all__)


def test_version_and_completion(disvae):
    assert disvae("--version").out == f"disvae {disvae_cli.__version__}\n"
    asking = {"_DISVAE_COMPLETE": "complete_bash", "COMP_WORDS": "disvae train --lat", "COMP_CWORD": "2"}
    assert finish(start(env=asking))[1].split() == ["--latents"]
