"""Latents and covariates by name, and the values that a user gives them."""

from collections.abc import Iterable, Sequence

import numpy as np

from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.data.supervision import covariate_values
from disvae_cli.runs.run import Run


def latent_index(run: Run, word: str, option: str) -> int:
    """By its name, or by its number with or without the z."""
    names = [latent.name for latent in run.latents]
    known = {f"{prefix}{index}": index for prefix in ("", "z", "Z") for index in range(len(names))}
    known |= {name: index for index, name in enumerate(names)}
    if word not in known:
        raise DisvaeError(
            f"{option} cannot include '{word}'. Give a latent's number, from 0 to {len(names) - 1}, or its name. "
            f"{suggestion(word, names)}"
        )
    return known[word]


def assignments(words: Iterable[str], option: str) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise DisvaeError(f"{option} takes NAME=VALUE, and not '{word}'.")
    return {name.strip(): value.strip() for name, _, value in (word.partition("=") for word in words)}


class Edits:
    def __init__(self, run: Run, words: Sequence[str]) -> None:
        scales = run.preprocessing.covariates
        self.covariates: list[tuple[slice, np.ndarray]] = []  # their columns, and the values for those
        self.latents: dict[int, float] = {}
        names = [scale.name for scale in scales]
        starts = np.cumsum([0, *(scale.width for scale in scales)]).tolist()
        for name, text in assignments(words, "--set").items():
            classes: Sequence[str] = ()
            try:
                if name in names:
                    at = names.index(name)
                    value = [text if scales[at].classes else float(text)]
                    self.covariates.append((slice(starts[at], starts[at + 1]), covariate_values(scales[at], value)))
                else:
                    index = latent_index(run, name, "--set")
                    classes = run.latents[index].class_names
                    self.latents[index] = run.latents[index].code_for(text)
            except ValueError:
                advice = suggestion(text, classes) if classes else "Give a number."
                raise DisvaeError(f"--set {name} cannot be '{text}'. {advice}") from None

    def applied(self, codes: np.ndarray) -> np.ndarray:
        codes = codes.copy()
        codes[:, list(self.latents)] = list(self.latents.values())
        return codes

    def with_covariates(self, own: np.ndarray) -> np.ndarray:
        for columns, values in self.covariates:
            own[:, columns] = values
        return own
