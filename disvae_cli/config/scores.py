"""The catalog of scores: what each measures, which way is better, and what it needs."""

import math
from collections.abc import Iterable
from typing import Any

from disvae_cli.config.catalog import Metric, Score, enter, merged_options
from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.config.option import Option

# The sample sizes of disentanglement_lib. A smaller set is split in the same proportions.
TRAIN_ROWS, TEST_ROWS = 10_000, 5_000
BINS, KL_SPLIT_DRAWS = 20, 2000

MODULARITY = "One factor per latent"
COMPACTNESS = "One latent per factor"
INFORMATIVENESS = "Factors can be read"
SYMMETRY = "Symmetry"
LATENTS = "Use of the latents"
FIT = "Fit, in nats per item"
GENERALISATION = "The withheld region"
GROUPS = (COMPACTNESS, MODULARITY, INFORMATIVENESS, SYMMETRY, GENERALISATION, LATENTS, FIT, Score.group)


def _metric(
    name: str, module: str, summary: str = "", scores: dict[str, Score] | Score | None = None, **more: Any
) -> Metric:
    listed = {name: scores} if isinstance(scores, Score) else scores or {}
    return Metric(name, f"disvae_cli.metrics.{module}:{name}", summary, scores=listed, **more)


def _free(name: str, module: str, title: str, group: str, better: Any, **more: Any) -> Metric:
    return _metric(name, module, scores=Score(title, group, better), needs_labels=False, **more)


_BINNED = f"plug-in information, {BINS} equal-width bins"
# Each summary goes into the result, as the record of its estimator.
enter(
    _metric("mig", "information", _BINNED, Score("MIG", COMPACTNESS)),
    _metric(
        "sap",
        "sap",
        "test accuracy of a linear SVM, C 0.01, balanced classes",
        Score("SAP", COMPACTNESS),
        held_out=True,
    ),
    _metric("sap_continuous", "sap", "squared Pearson correlation", Score("SAP, continuous", COMPACTNESS)),
    _metric(
        "dci",
        "trees.dci",
        "gradient boosting, 100 rounds, depth 3, rate 0.1, impurity importance",
        {
            "dci_completeness": Score("DCI completeness", COMPACTNESS),
            "dci_disentanglement": Score("DCI disentanglement", MODULARITY),
            "dci_informativeness": Score("DCI informativeness", INFORMATIVENESS),
        },
        held_out=True,
    ),
    _metric(
        "beta",
        "interventions",
        "logistic regression, 10,000 + 20,000 batches of 64 pairs",
        Score("Beta", MODULARITY),
        held_out=True,
    ),
    _metric(
        "factor",
        "interventions",
        "majority vote, 10,000 + 20,000 batches of 64, latents with deviation 0.05 or more",
        Score("Factor", MODULARITY),
        held_out=True,
    ),
    _metric(
        "modularity",
        "information",
        f"plug-in information, {BINS} equal-width bins, all latents",
        Score("Modularity", MODULARITY),
    ),
    _metric("irs", "interventions", f"99th percentile, factors in {BINS} bins", Score("IRS", MODULARITY)),
    _metric(
        "explicitness",
        "linear",
        "test ROC AUC of a logistic regression, C 1",
        Score("Explicitness", INFORMATIVENESS),
        held_out=True,
    ),
    _metric(
        "neighbours",
        "neighbours",
        "10 nearest neighbours of up to 2,000 items, active latents",
        Score("Neighbour accuracy", INFORMATIVENESS),
        held_out=True,
    ),
    _metric(
        "infomec",
        "infomec",
        "10 nearest neighbours (plug-in if quantised), logistic regression without penalty",
        {
            "infoc": Score("InfoC", COMPACTNESS),
            "infom": Score("InfoM", MODULARITY),
            "infoe": Score("InfoE", INFORMATIVENESS),
        },
    ),
    _metric("mig_sup", "information", f"{_BINNED}, active latents", Score("MIG-sup", MODULARITY), by_default=False),
    _metric("mcc", "mcc", "Pearson correlation, Hungarian matching", Score("MCC", COMPACTNESS), by_default=False),
    _metric("dcimig", "information", _BINNED, Score("DCIMIG", MODULARITY), by_default=False),
    *(
        _metric(name, "trees.downstream", "gradient boosting, as for DCI", scores, held_out=True, by_default=False)
        for name, scores in {
            "downstream": {"downstream": Score("Downstream accuracy", INFORMATIVENESS)},
            "efficiency": {"efficiency": Score("Efficiency", INFORMATIVENESS)},
            "unfairness": {
                "unfairness": Score("Unfairness", MODULARITY, "lower"),
                "unfairness_floor": Score("Unfairness by chance", MODULARITY, None),
            },
        }.items()
    ),
    Metric(
        "withheld",
        "disvae_cli.metrics.fit:withheld",
        "a network of 64 and 64 units, fitted to items outside the region",
        {"region": Option(str, None, "A region to score apart. Default: that of --withhold.", metavar="RULE")},
        scores={
            "withheld_reconstruction": Score("Reconstruction, withheld", GENERALISATION, "lower"),
            "seen_reconstruction": Score("Reconstruction, seen", GENERALISATION, "lower"),
            "withheld_r2": Score("Read-out R², withheld", GENERALISATION),
            "seen_r2": Score("Read-out R², seen", GENERALISATION),
        },
        needs_labels=False,
        by_default=False,
    ),
    _free("d_lsbd", "lsbd", "D_LSBD", SYMMETRY, "lower"),
    _free("active_latents", "unlabelled", "Active latents", LATENTS, None),
    _free("active_units", "unlabelled", "Active units", LATENTS, None),
    _free("gaussian_tc", "unlabelled", "Gaussian total correlation", LATENTS, "lower"),
    _free("explained", "fit", "Variance explained", FIT, "higher"),
    _free("explained_pca", "fit", "Variance explained by PCA", FIT, None),
    _free("reconstruction", "fit", "Reconstruction", FIT, "lower"),
    _free("kl", "fit", "KL", FIT, None),
    _metric(
        "kl_split",
        "unlabelled",
        f"{KL_SPLIT_DRAWS:,} draws under the mixture of the posteriors",
        {
            "kl_mutual_information": Score("KL: mutual information", FIT, None),
            "kl_total_correlation": Score("KL: total correlation", FIT, "lower"),
            "kl_dimensionwise": Score("KL: latents from the prior", FIT, "lower"),
        },
        needs_labels=False,
    ),
    _free("elbo", "fit", "ELBO", FIT, "higher"),
    _free(
        "log_likelihood",
        "fit",
        "Log-likelihood",
        FIT,
        "higher",
        by_default=False,
        options={"likelihood_samples": Option(int, 1000, "Importance samples per item.", low=1, high=100_000)},
    ),
)
METRICS = Metric.catalog
MEANINGS = {
    "mig": "a factor's best latent leads",
    "sap": "the same lead, in a linear classifier's accuracy",
    "sap_continuous": "the same lead, in squared correlation",
    "mcc": "each factor correlates with a latent of its own",
    "dci_completeness": "a factor needs only one latent",
    "infoc": "a factor's information lies in one active latent",
    "dci_disentanglement": "a latent serves only one factor",
    "beta": "pairs show which factor they share",
    "factor": "the least varying latent shows which factor is fixed",
    "modularity": "a latent has information about one factor only",
    "irs": "a latent ignores changes of the other factors",
    "infom": "an active latent's information is about one factor",
    "mig_sup": "an active latent's best factor leads its second",
    "dcimig": "each factor has a latent that is about it alone",
    "unfairness": "a factor's predictions change with the others",
    "unfairness_floor": "what sampling noise alone gives",
    "dci_informativeness": "trees can read the factors",
    "explicitness": "a linear classifier can read the factors",
    "neighbours": "an item's ten nearest share its labels",
    "infoe": "the share of a linear classifier's loss that is saved",
    "downstream": "boosted trees can read the factors",
    "efficiency": "100 labels do as well as all of them",
    "withheld_reconstruction": "nats for an item in the region",
    "seen_reconstruction": "nats for an item outside it",
    "withheld_r2": "factors can be read there too",
    "seen_r2": "and on other items outside it",
    "d_lsbd": "how far cyclic factors are from plain rotations",
    "active_latents": "those that the decoder makes use of",
    "active_units": "those that vary at all (Burda et al.)",
    "gaussian_tc": "the latents are correlated",
    "explained": "1 is a perfect copy, and 0 the mean item",
    "explained_pca": "with a component for each active latent",
    "reconstruction": "compare only between runs on the same data",
    "kl": "how much a code says of its item",
    "kl_mutual_information": "tells items apart; at most ln(rows)",
    "kl_total_correlation": "the part that latents share",
    "kl_dimensionwise": "the rest",
    "elbo": "a lower bound on the log-likelihood",
    "log_likelihood": "a closer bound, by importance sampling",
}
UDR = "udr"
WITHHELD = tuple(METRICS["withheld"].scores)
COUNTS = ("active_latents", "active_units")
# A sweep always has these, since a score means little for a run that leaves most of the data out.
VITAL = ("active_latents", "explained", "reconstruction")


def evaluate_options() -> dict[str, Option]:
    others = ", ".join(name for name, metric in METRICS.items() if not metric.by_default)
    choices = f"Which to compute, from: default, all, {', '.join(METRICS)}. The default is all but {others}."
    return {
        "metrics": Option(tuple, (), choices),
        "exclude_factors": Option(tuple, (), "Factors to leave out."),
        "seed": Option(int, 0, "Seed for the choice of rows and the estimators.", low=0, high=2**31),
        "repeats": Option(int, 1, "Score with this many seeds, and give the mean and spread.", low=1, high=100),
        **merged_options(METRICS.values(), None),
    }


def score_of(name: str) -> Score:
    """A stored score may be that of a plug-in which is not loaded."""
    others = Score("UDR") if name == UDR else Score(name, better=None)
    return next((metric.scores[name] for metric in METRICS.values() if name in metric.scores), others)


def score_text(name: str, value: float) -> str:
    if name in COUNTS:
        return f"{value:.4g}"
    if score_of(name).group == FIT or "reconstruction" in name:
        return f"{value:z,.2f}"
    return f"{value:z.3f}"


def level_text(value: float) -> str:
    return f"{value:z.2f}" if math.isfinite(value) else "-"


def choose_scores(words: Iterable[str] = (), option: str = "--metrics") -> tuple[str, ...]:
    """The scores that the words of --metrics stand for, in the catalog's order."""
    every = [name for metric in METRICS.values() for name in metric.scores]
    usual = [name for metric in METRICS.values() if metric.by_default for name in metric.scores]
    meanings = {"default": usual, "all": every} | {name: [name] for name in every}
    meanings |= {name: list(metric.scores) for name, metric in METRICS.items()}
    chosen = set()
    for word in list(words) or ["default"]:
        if (key := word.lower().replace("-", "_")) not in meanings:
            raise DisvaeError(f"{option} cannot include '{word}'. {suggestion(key, meanings)}")
        chosen.update(meanings[key])
    return tuple(name for name in every if name in chosen)
