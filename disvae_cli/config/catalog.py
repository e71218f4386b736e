"""The catalogs of methods, latent spaces, networks, terms and metrics. A plug-in's entries are like disvae's own."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.option import Option, flag


@dataclass(frozen=True)
class Entry:
    name: str
    build: str | Callable[..., Any]  # or "module:name", which keeps torch out of --help
    summary: str = ""
    options: Mapping[str, Option] = field(default_factory=dict)
    _: KW_ONLY
    fixed: Mapping[str, Any] = field(default_factory=dict)  # more keywords for `build`
    source: str = ""  # a digest of a plug-in's code, which is part of its runs' identity
    catalog: ClassVar[dict[str, Any]]

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.build, str) and self.build.startswith("disvae_cli.")

    def call(self, **available: Any) -> Any:
        """Call `build` with whichever of these it has a parameter for."""
        build = resolve_name(self.build) if isinstance(self.build, str) else self.build
        wanted = inspect.signature(build).parameters
        return build(**{name: value for name, value in (available | dict(self.fixed)).items() if name in wanted})


@dataclass(frozen=True, kw_only=True)
class Method(Entry):
    """`build` is an `Objective`."""

    latent: str = "gaussian"  # the name of its `Space`
    label: str | None = None  # an option of its own, which names a label that each batch then holds as `label`
    batches: Literal["items", "pairs", "shifts"] = "items"
    smallest_batch: int = 1
    largest_batch: int | None = None
    paper: Mapping[str, Any] = field(default_factory=dict)  # where its protocol departs from the paper recipe
    fast: Mapping[str, Any] = field(default_factory=dict)  # likewise for the recipes for pictures
    table: Mapping[str, Any] = field(default_factory=dict)  # likewise for a table
    # Its options' defaults outside the recipe paper, given the nats that there are to explain in an item.
    suited: Callable[[float], dict[str, Any]] = field(default=lambda explainable: {})

    catalog: ClassVar[dict[str, Method]] = {}


@dataclass(frozen=True, kw_only=True)
class Space(Entry):
    """`build(size)` is a `LatentSpace`."""

    # When its axes can be aligned: throughout a run, before its latents are rounded, by iVAE's label, or never.
    aligned: Literal["throughout", "before rounding", "by label", "never"] = "never"

    catalog: ClassVar[dict[str, Space]] = {}


@dataclass(frozen=True)
class Network(Entry):
    """`build(shapes)` returns an encoder and a decoder."""

    catalog: ClassVar[dict[str, Network]] = {}


@dataclass(frozen=True)
class Term(Entry):
    """`build` is a module that adds terms to any method's loss."""

    catalog: ClassVar[dict[str, Term]] = {}


@dataclass(frozen=True)
class Score:
    title: str
    group: str = "From plug-ins"
    better: Literal["higher", "lower"] | None = "higher"


@dataclass(frozen=True, kw_only=True)
class Metric(Entry):
    """`build` computes one score, called like the metric, or a `Result` with all of `scores`."""

    scores: Mapping[str, Score] = field(default_factory=dict)
    needs_labels: bool = True
    held_out: bool = False  # whether it uses the test rows
    by_default: bool = True
    catalog: ClassVar[dict[str, Metric]] = {}


def enter(*entries: Entry) -> None:
    for entry in entries:
        if not re.fullmatch(r"\w[\w.-]*", entry.name, re.ASCII):
            raise DisvaeError(f"'{entry.name}' cannot be a name. Use letters, digits, dashes and underscores.")
        if (taken := entry.catalog.get(entry.name)) and taken.is_built_in:
            raise DisvaeError(f"{entry.name} is built in. Choose another name.")
        entry.catalog[entry.name] = entry


def merged_options(entries: Iterable[Entry], panel: str | None) -> dict[str, Option]:
    """One flag for each name, whose help gives every entry's default. Each entry checks its own limits."""
    users: dict[str, dict[str, Option]] = {}
    for entry in entries:
        for name, option in entry.options.items():
            users.setdefault(name, {})[entry.name] = option
    merged = {}
    for name, own in users.items():
        first = next(iter(own.values()))
        uses = ", ".join(key + _default_text(option) for key, option in own.items())
        text = f"{first.help} For {uses}.".strip()
        merged[name] = replace(first, default=None, help=text, panel=panel, low=None, high=None)
    return merged


def _default_text(option: Option) -> str:
    multiple = f" x {flag(option.follows)}" if option.follows else ""
    return "" if option.default is None else f" ({str(option.default).removesuffix('.0')}{multiple})"
