"""The catalog of scores: what each measures, which way is better, and what it needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.config.option import Option

# The sample sizes of disentanglement_lib. A smaller set is split in the same proportions.
TRAIN_ROWS, TEST_ROWS = 10_000, 5_000

MODULARITY = "One factor per latent"
COMPACTNESS = "One latent per factor"
INFORMATIVENESS = "Factors can be read from the code"
SYMMETRY = "Symmetry"
LATENTS = "Use of the latents"
FIT = "Fit, with losses in nats per item"
GROUPS = (COMPACTNESS, MODULARITY, INFORMATIVENESS, SYMMETRY, LATENTS, FIT)


@dataclass(frozen=True)
class Score:
    title: str
    group: str
    better: Literal["higher", "lower"] | None
    needs: Literal["codes", "labels", "cycles", "posterior", "model"]
    metric: str  # the computation that gives it, which --metrics also accepts
    held_out: bool = False  # whether it uses the test rows
    by_default: bool = True


SCORES = {
    "mig": Score("MIG", COMPACTNESS, "higher", "labels", "mig"),
    "sap": Score("SAP", COMPACTNESS, "higher", "labels", "sap", held_out=True),
    "sap_continuous": Score("SAP, continuous", COMPACTNESS, "higher", "labels", "sap_continuous"),
    "dci_completeness": Score("DCI completeness", COMPACTNESS, "higher", "labels", "dci", held_out=True),
    "infoc": Score("InfoC", COMPACTNESS, "higher", "labels", "infomec"),
    "dci_disentanglement": Score("DCI disentanglement", MODULARITY, "higher", "labels", "dci", held_out=True),
    "beta": Score("Beta", MODULARITY, "higher", "labels", "beta", held_out=True),
    "factor": Score("Factor", MODULARITY, "higher", "labels", "factor", held_out=True),
    "modularity": Score("Modularity", MODULARITY, "higher", "labels", "modularity"),
    "irs": Score("IRS", MODULARITY, "higher", "labels", "irs"),
    "infom": Score("InfoM", MODULARITY, "higher", "labels", "infomec"),
    "dci_informativeness": Score("DCI informativeness", INFORMATIVENESS, "higher", "labels", "dci", held_out=True),
    "explicitness": Score("Explicitness", INFORMATIVENESS, "higher", "labels", "explicitness", held_out=True),
    "infoe": Score("InfoE", INFORMATIVENESS, "higher", "labels", "infomec"),
    "d_lsbd": Score("D_LSBD", SYMMETRY, "lower", "cycles", "d_lsbd"),
    "active_latents": Score("Active latents", LATENTS, None, "codes", "active_latents"),
    "active_units": Score("Active units (Burda et al.)", LATENTS, None, "codes", "active_units"),
    "gaussian_tc": Score("Gaussian total correlation", LATENTS, "lower", "codes", "gaussian_tc"),
    "explained": Score("Variance explained", FIT, "higher", "model", "explained"),
    "reconstruction": Score("Reconstruction", FIT, "lower", "model", "reconstruction"),
    "kl": Score("KL", FIT, None, "posterior", "kl"),
    "kl_mutual_information": Score("KL: mutual information", FIT, None, "posterior", "kl_split"),
    "kl_total_correlation": Score("KL: total correlation", FIT, "lower", "posterior", "kl_split"),
    "kl_dimensionwise": Score("KL: latents from the prior", FIT, "lower", "posterior", "kl_split"),
    "elbo": Score("ELBO", FIT, "higher", "model", "elbo"),
    "log_likelihood": Score("Log-likelihood", FIT, "higher", "model", "log_likelihood", by_default=False),
}

COUNTS = ("active_latents", "active_units")
# A sweep always has these, since a score means little for a run that leaves most of the data out.
VITAL = ("active_latents", "explained", "reconstruction")

EVALUATE_OPTIONS = {
    "metrics": Option(
        tuple,
        (),
        "Which to compute, from: default, all, "
        + ", ".join(dict.fromkeys(score.metric for score in SCORES.values()))
        + ". The default is all but log_likelihood.",
    ),
    "exclude_factors": Option(tuple, (), "Factors to leave out."),
    "seed": Option(int, 0, "Seed for the choice of rows and the estimators.", low=0, high=2**31),
    "repeats": Option(int, 1, "Score with this many seeds, and give the mean and spread.", low=1, high=100),
    "likelihood_samples": Option(int, 1000, "Importance samples per item for log_likelihood.", low=1, high=100_000),
}


def choose_scores(words: Iterable[str] = ()) -> tuple[str, ...]:
    """The scores that the words of --metrics stand for, in the catalog's order."""
    meanings = {"default": [name for name, score in SCORES.items() if score.by_default], "all": list(SCORES)}
    for name, score in SCORES.items():
        meanings.setdefault(score.metric, []).append(name)
        meanings.setdefault(name, [name])
    chosen = set()
    for word in list(words) or ["default"]:
        if (key := word.lower().replace("-", "_")) not in meanings:
            raise DisvaeError(f"--metrics cannot include '{word}'. {suggestion(key, meanings)}")
        chosen.update(meanings[key])
    return tuple(name for name in SCORES if name in chosen)
