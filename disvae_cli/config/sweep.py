"""A sweep's options, and the grid of settings that their lists span."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, cast

from disvae_cli.config.catalog import merged_options
from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.option import Option, declared, flag, option, parse_all
from disvae_cli.config.scores import METRICS, choose_scores, evaluate_options
from disvae_cli.config.studies import is_rule
from disvae_cli.config.training import (
    DEVICE_OPTIONS,
    INCIDENTAL,
    PATH_OPTIONS,
    Config,
    entry_options,
    train_options,
    users_of,
)

DEFAULT_SEEDS, MOST_RUNS = 3, 10_000

_option = partial(option, panel="Slurm")


@dataclass(frozen=True)
class Cluster:
    """What each run asks of Slurm."""

    partition: str | None = _option(str, None, "The partition to submit to.", metavar="NAME")
    gpus: int = _option(int, 0, "GPUs for each run: 0 or 1.", low=0, high=1)
    cpus: int = _option(int, 1, "Cores for each run.", low=1)
    time_limit: int = _option(int, 240, "Minutes, after which a run saves and is requeued.", low=5, metavar="MINUTES")
    sbatch: tuple[str, ...] = _option(tuple, (), "More sbatch options, such as account=lab,mem=8G.", metavar="A=B,C=D")


CLUSTER_OPTIONS = declared(Cluster)
# How this call is carried out. Unlike the others, these are not kept with the sweep.
MACHINE_OPTIONS = {
    "jobs": Option(int, None, "How many runs at once. Default: one for each GPU, or else for each core.", low=1),
    "slurm": Option(bool, False, "Submit the runs as a job array, and wait for it.", panel="Slurm"),
    **CLUSTER_OPTIONS,
}
RESULT_OPTIONS = {
    "score_data": Option(str, None, "Score on this data, and not on the training data.", metavar="NAME|PATH"),
    "score_factors": Option(str, None, "A table of labels for --score-data.", metavar="FILE"),
    "summary": Option(str, "median", "What the tables give of the seeds.", choices=("median", "mean")),
}
STABILITY_OPTIONS = {
    "seeds": Option(int, 4, "How many more runs to train.", low=1, high=100),
    "jobs": MACHINE_OPTIONS["jobs"],
    "device": DEVICE_OPTIONS["device"],
    "data": Option(str, None, "Where the run's data is, if it has moved.", metavar="PATH", panel="Data"),
    "factors": Option(str, None, "Where its table of labels is, if that has moved.", metavar="FILE", panel="Data"),
}


def sweep_options() -> dict[str, Option]:
    seeds = Option(
        int, None, f"How many seeds for each setting, counting from --seed. Default: {DEFAULT_SEEDS}.", low=1
    )
    scoring = {name: one for name, one in evaluate_options().items() if name not in ("seed", "repeats")}
    return {"seeds": seeds, **scoring, **RESULT_OPTIONS, **MACHINE_OPTIONS}


@dataclass(frozen=True)
class Point:
    """One setting of the grid."""

    options: dict[str, Any]  # the method, its given options, and the options that vary
    config: Config

    @property
    def label(self) -> str:
        return " ".join(value if name == "method" else f"{name}={_text(value)}" for name, value in self.options.items())


@dataclass(frozen=True)
class Grid:
    lists: dict[str, list[Any]]  # the values of each training option that was given
    own: dict[str, Any]  # the sweep's own options that were given

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Grid:
        parse_all(train_options() | sweep_options(), dict.fromkeys(given))  # refuses unknown names
        lists = {name: _values(name, given[name]) for name in train_options() if name in given}
        grid = cls(lists, parse_all(sweep_options(), {name: given[name] for name in sweep_options() if name in given}))
        grid._check()
        return grid

    @property
    def methods(self) -> list[str]:
        return self.lists.get("method", [Config.method])

    @property
    def seeds(self) -> Sequence[int]:
        if "seed" in self.lists and "seeds" not in self.own:
            return self.lists["seed"]
        first = self.lists.get("seed", [0])[0]
        return range(first, first + min(self.own.get("seeds", DEFAULT_SEEDS), MOST_RUNS + 1))

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.own.get("metrics", ())

    @property
    def exclude_factors(self) -> tuple[str, ...]:
        return self.own.get("exclude_factors", ())

    @property
    def metric_options(self) -> dict[str, Any]:
        """With one withheld region, the runs that withhold nothing are scored on it too."""
        rules = list(filter(is_rule, self.lists.get("withhold", ())))
        given = ({"region": rules[0]} if len(rules) == 1 else {}) | self.own
        return {name: given[name] for name in merged_options(METRICS.values(), None) if name in given}

    @property
    def cluster(self) -> Cluster | None:
        asked = {name: value for name, value in self.own.items() if name in CLUSTER_OPTIONS}
        return Cluster(**asked) if self.own.get("slurm") else None

    def title(self, recipes: Iterable[str]) -> str:
        """What every run shares, and the recipes that they really have."""
        lists: dict[str, list[Any]] = {"data": [Config.data], **self.lists}
        parts = [
            " and ".join(map(os.path.basename, lists.pop("data"))),
            "recipe " + " and ".join(dict.fromkeys(recipes)),
        ]
        hidden = {
            "method",
            "recipe",
            "seed",
            "factor_columns",
            "ignore_columns",
            "id_column",
            "init",
            "terms",
            *PATH_OPTIONS,
            *INCIDENTAL,
        }
        shared = {name: values[0] for name, values in lists.items() if len(values) == 1 and name not in entry_options()}
        parts += [f"{name} {_text(value)}" for name, value in shared.items() if name not in hidden]
        if "score_data" in self.own:
            parts.append(f"scored on {os.path.basename(self.own['score_data'])}")
        return ", ".join(parts)

    def points(self) -> Iterator[Point]:
        for method, arch in product(self.methods, self.lists.get("arch", [None])):
            axes = self._axes(method, arch)
            for values in product(*axes.values()):
                chosen = dict(zip(axes, values, strict=True))
                named = {
                    name: one for name, one in chosen.items() if len(self.lists[name]) > 1 or name in entry_options()
                }
                yield Point({"method": method, **named}, Config.from_dict({"method": method, **chosen}))

    def to_dict(self) -> dict[str, Any]:
        """Flat and plain, and without what belongs to this machine."""
        given = {
            name: values[0] if train_options()[name].kind is tuple else values for name, values in self.lists.items()
        }
        kept = {name: value for name, value in (given | self.own).items() if name not in ("device", *MACHINE_OPTIONS)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in kept.items()}

    def _axes(self, method: str, arch: str | None) -> dict[str, list[Any]]:
        """Without the options of other methods and networks."""
        own = Config(
            method=method,
            arch=cast(str, arch),
            **{name: self.lists[name][0] for name in ("terms", "guide", "covariates") if name in self.lists},
        ).own_options()
        foreign = {"method", "seed", *(entry_options().keys() - own.keys())}
        return {
            name: [arch] if name == "arch" else values for name, values in self.lists.items() if name not in foreign
        }

    def _check(self) -> None:
        axes = [self._axes(*pair) for pair in product(self.methods, self.lists.get("arch", [None]))]
        for name in self.lists.keys() - {"method", "seed"}:
            if not any(name in own for own in axes):
                raise DisvaeError(
                    f"{flag(name)} does not apply to {' or '.join(self.methods)}. It is an option of {users_of(name)}."
                )
        for name in (*INCIDENTAL, "init"):
            if len(self.lists.get(name, ())) > 1:
                raise DisvaeError(f"{flag(name)} takes one value for the whole sweep.")
        if "seeds" in self.own and len(self.lists.get("seed", ())) > 1:
            raise DisvaeError("Give either a list of seeds with --seed, or their number with --seeds.")
        train_options()["seed"].parse("seed", self.seeds[-1])
        if len(self.seeds) * sum(math.prod(map(len, own.values())) for own in axes) > MOST_RUNS:
            raise DisvaeError(f"A sweep can hold {MOST_RUNS:,} runs. Give fewer --seeds, or shorter lists.")
        if self.cluster is None and (unused := [name for name in CLUSTER_OPTIONS if name in self.own]):
            raise DisvaeError(f"{flag(unused[0])} is for a cluster. Add --slurm, or leave it out.")
        if "score_factors" in self.own and "score_data" not in self.own:
            raise DisvaeError("--score-factors needs --score-data. The training data's labels are --factors.")
        choose_scores(self.metrics)


def _values(name: str, given: Any) -> list[Any]:
    """An option's checked values, each once. Text is split at commas, unless it is a path that exists."""
    entry = train_options()[name]
    if entry.kind is tuple or not isinstance(given, Iterable):
        parts = [given]
    elif not isinstance(given, str):
        parts = list(given)
    elif name in PATH_OPTIONS and os.path.exists(os.path.expanduser(given)):
        parts = [given]
    else:
        parts = [part.strip() for part in given.split(",") if part.strip()]
    if not parts:
        raise DisvaeError(f"{flag(name)} needs at least one value.")
    return list(dict.fromkeys(entry.parse(name, part) for part in parts))


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return " and ".join(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
