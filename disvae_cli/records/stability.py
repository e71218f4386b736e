"""How well each latent of a run returns in other runs."""

from collections.abc import Sequence
from dataclasses import dataclass

RECURS, RECURS_IN_PART = 0.9, 0.5
CLEAR_LEAD = 0.02  # in typicality, for another run to be worth a mention


@dataclass(frozen=True)
class Stability:
    weights_id: str  # of the run, as it was when compared
    stability: list[float | None]  # from 0 to 1, in the code's order; None for an inactive latent
    groups: list[list[int]]  # of latents that recur only together
    typicality: float  # the run's mean agreement with the others
    others: dict[str, float]  # the other runs' folders, relative to the run's, and the typicality of each
    items: int  # on which the runs were compared
    subsample: float | None  # the share of the items that each other run trained on; None if they were not resampled

    @property
    def more_typical(self) -> str | None:
        """The most typical of the other runs, if it is clearly more so than this one."""
        best = max(self.others, key=self.others.__getitem__)
        return best if self.others[best] > self.typicality + CLEAR_LEAD else None

    def outcome(self, latent: int) -> str:
        figure = self.stability[latent]
        if figure is None:
            return "inactive"
        if figure >= RECURS:
            return "recurs"
        if any(latent in group for group in self.groups):
            return "recurs only in a group"
        return "recurs in part" if figure >= RECURS_IN_PART else "does not recur"

    def sentences(self, names: Sequence[str]) -> list[str]:
        """`names` are those of the latents."""

        def having(outcome: str) -> str:
            return ", ".join(name for latent, name in enumerate(names) if self.outcome(latent) == outcome)

        lists = {
            "Recur": having("recurs"),
            "Recur only as a group": "; ".join(" + ".join(names[at] for at in group) for group in self.groups),
            "Recur in part": having("recurs in part"),
            "Do not recur": having("does not recur"),
        }
        items = f"each on a random {self.subsample:.0%} of the items" if self.subsample else "not resampled"
        basis = f"Stability is from {len(self.others)} run(s) with other seeds, {items}."
        return [basis, *(f"{title}: {latents}." for title, latents in lists.items() if latents)]
