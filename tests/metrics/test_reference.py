"""The fast metrics against plain, slow versions on scikit-learn's estimators, and against the references' numbers."""

import json

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.svm import LinearSVC

from disvae_cli import evaluate

TOLERANCES = {
    **dict.fromkeys(["mig", "modularity", "irs", "sap_continuous", "gaussian_tc"], 0.0005),
    **dict.fromkeys(["sap", "explicitness", "infom", "infoc", "infoe"], 0.01),
    **dict.fromkeys(["dci_disentanglement", "dci_completeness", "dci_informativeness", "beta", "factor"], 0.02),
}
KINDS = ("disentangled", "rotated", "warped", "rounded")


def make_codes(kind, sizes, rows, noise=0.15):
    """Codes with two dead latents, for factors with these numbers of values."""
    rng = np.random.default_rng(1)
    factors = np.stack([rng.integers(size, size=rows) for size in sizes], 1)
    codes = (factors - factors.mean(0)) / factors.std(0) + noise * rng.normal(size=factors.shape)
    if kind == "rotated":
        codes = codes @ np.linalg.qr(rng.normal(size=(len(sizes), len(sizes))))[0]
    if kind == "warped":
        codes = np.exp(codes + 0.4 * np.roll(codes, 1, 1)) * np.geomspace(0.1, 10, len(sizes)) + 3
    if kind == "rounded":
        codes = np.round(2 * codes + np.roll(codes, 1, 1))
    return np.hstack([codes, 0.02 * rng.normal(size=(rows, 2))]).astype(np.float32).astype(float), factors


def assert_agree(codes, factors, expected):
    scores = evaluate(codes, factors=factors, metrics=list(expected), shuffle=False).scores
    for name, value in expected.items():
        assert scores[name] == pytest.approx(value, abs=TOLERANCES[name]), name


def binned(column):
    return np.digitize(column, np.histogram(column, 20)[1][:-1])


def gaps(matrix):
    return np.diff(np.sort(matrix, 1))[:, -1]


@pytest.mark.parametrize("kind", KINDS)
def test_closed_form_scores(kind):
    codes, factors = make_codes(kind, (2, 7, 33), 3000)
    z, y = codes[:2000], factors[:2000]
    information = np.array([[mutual_info_score(factor, binned(latent)) for latent in z.T] for factor in y.T])
    entropies = np.array([mutual_info_score(factor, factor) for factor in y.T])
    top = (information**2).max(0)
    largest = np.abs(z - z.mean(0)).max(0)
    groups = [[z[binned(factor) == value] for value in set(binned(factor))] for factor in y.T]
    moves = np.array([np.mean([np.percentile(abs(g - g.mean(0)), 99, 0) for g in some], 0) for some in groups])
    covariance = np.cov(codes.T)
    expected = {
        "mig": np.mean(gaps(information) / entropies),
        "modularity": np.mean(1 - ((information**2).sum(0) - top) / (top * 2)),
        "sap_continuous": gaps(np.corrcoef(y.T, z.T)[:3, 3:] ** 2).mean(),
        "irs": np.average((1 - moves / largest).max(0), weights=largest),
        "gaussian_tc": (np.log(np.diag(covariance)).sum() - np.linalg.slogdet(covariance)[1]) / 2,
    }
    assert_agree(codes, factors, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_sap_matches_linear_svc(kind):
    codes, factors = make_codes(kind, (5, 7, 12), 3000)
    factors[:, 0] = factors[:, 0] > 0  # two classes of unequal size
    factors[:, 1] = factors[:, 1].clip(max=4)
    svm = LinearSVC(C=0.01, class_weight="balanced")
    accuracy = [[svm.fit(z[:2000, None], y[:2000]).score(z[2000:, None], y[2000:]) for z in codes.T] for y in factors.T]
    result = evaluate(codes, factors=factors, metrics="sap", shuffle=False)
    assert result.matrices["sap_accuracy"] == pytest.approx(np.array(accuracy), abs=0.005)


@pytest.mark.parametrize("kind", KINDS[:-1])  # the estimator breaks ties at random
def test_infomec_matches_mutual_info_classif(kind):
    codes, factors = make_codes(kind, (2, 7, 100), 1500)
    z, y = codes[:1000], factors[:1000]
    shares = [mutual_info_classif(z, f, n_neighbors=10, random_state=0) / mutual_info_score(f, f) for f in y.T]
    result = evaluate(codes, factors=factors, metrics="infomec", shuffle=False)
    assert result.matrices["infomec_information"] == pytest.approx(np.array(shares), abs=0.005)


def plain_dci(codes, factors):
    cut = len(codes) * 2 // 3
    models = [GradientBoostingClassifier(random_state=0).fit(codes[:cut], y[:cut]) for y in factors.T]
    importance = np.array([model.feature_importances_ for model in models])
    shares = importance / importance.sum()
    return {
        "dci_disentanglement": shares.sum(0) @ (1 - entropy(importance + 1e-11, base=len(importance))),
        "dci_completeness": shares.sum(1) @ (1 - entropy(importance.T + 1e-11, base=codes.shape[1])),
        "dci_informativeness": np.mean([m.score(codes[cut:], y[cut:]) for m, y in zip(models, factors.T, strict=True)]),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_dci_matches_gradient_boosting(kind):
    codes, factors = make_codes(kind, (2, 5), 1800, noise=0.3)
    assert_agree(codes, factors, plain_dci(codes, factors))


@pytest.mark.on_request
@pytest.mark.parametrize("kind", KINDS)
def test_dci_matches_gradient_boosting_with_many_classes(kind):
    codes, factors = make_codes(kind, (3, 6, 20), 7500)
    assert_agree(codes, factors, plain_dci(codes, factors))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("sizes", "noise"), [((3, 6, 40, 16, 16), 0.1), ((3, 6, 40, 16, 16), 0.4), ((3, 2, 40, 4, 3), 0.4)]
)
def test_beta_and_factor_from_rows_match_fresh_draws_from_the_grid(sizes, noise):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    grid = np.indices(sizes).reshape(5, -1).T
    table = np.sin((grid - grid.mean(0)) / grid.std(0) @ rng.normal(size=(5, 6)) / 2)
    table = (table + noise * rng.normal(size=table.shape)).astype(np.float32)
    strides = np.r_[np.cumprod(sizes[:0:-1])[::-1], 1]

    def draw(fixed, values):
        """Batches of 64 from the whole grid, in which the fixed factor takes the given values."""
        rows, stride, size = rng.integers(len(grid), size=(len(fixed), 64)), strides[fixed, None], sizes[fixed, None]
        return table[rows + (values % size - rows // stride % size) * stride]

    fixed = rng.integers(5, size=30_000)
    values = rng.integers(sizes.prod(), size=(len(fixed), 64))
    differences = np.abs(draw(fixed, values) - draw(fixed, values)).mean(1, float)
    beta = LogisticRegression().fit(differences[:10_000], fixed[:10_000]).score(differences[10_000:], fixed[10_000:])
    stillest = (draw(fixed, values[:, :1]).var(1) / table.var(0)).argmin(1)
    majority = np.array([np.bincount(fixed[:10_000][stillest[:10_000] == d], minlength=5).argmax() for d in range(6)])
    rows = rng.permutation(len(grid))[:15_000]
    assert_agree(table[rows], grid[rows], {"beta": beta, "factor": np.mean(majority[stillest] == fixed)})


def test_d_lsbd_matches_the_plain_search():
    rng, shape = np.random.default_rng(0), (24, 30)
    steps = np.indices(shape).reshape(2, -1).T
    angles = 2 * np.pi * steps / shape
    bent = 2 * angles + 0.7 * np.sin(angles[:, ::-1])
    codes = np.hstack([np.cos(bent), np.sin(bent)]) @ rng.normal(size=(4, 5)) + 0.2 * rng.normal(size=(720, 5))
    dispersions = []
    for axis in range(2):
        grid = codes.reshape(*shape, 5)
        plane = PCA(2).fit_transform((grid - grid.mean(axis, keepdims=True)).reshape(-1, 5))
        points = plane / (np.sqrt(2) * plane.std(0, ddof=1)) @ [1, 1j]
        dispersions.append(min(np.var(points * np.exp(-1j * turns * angles[:, axis])) for turns in range(-10, 11)))
    score = evaluate(codes, factors=steps, metrics="d_lsbd").scores["d_lsbd"]
    assert score == pytest.approx(np.mean(dispersions), abs=1e-5)
    assert 0.1 < score < 0.9


@pytest.mark.parametrize("name", ["codes_tcvae.h5", "codes_beta.h5"])
def test_published_models_get_the_references_scores(disvae, reference_dir, name):
    expected = json.loads((reference_dir / "expected_scores.json").read_text())[name]
    scores = disvae("evaluate", reference_dir / name, "--no-shuffle", "--json").json["scores"]
    for score, value in expected.items():
        assert scores[score] == pytest.approx(value, abs=TOLERANCES[score]), score


def test_working_in_pieces_changes_no_score(monkeypatch):
    codes, factors = make_codes("rotated", (2, 3, 4), 600)
    whole = evaluate(codes, factors=factors, metrics="dci,beta,factor").scores
    monkeypatch.setattr("disvae_cli.metrics.trees.boosting.BLOCK", 2)
    monkeypatch.setattr("disvae_cli.metrics.interventions._LATENTS_AT_ONCE", 200)
    assert evaluate(codes, factors=factors, metrics="dci,beta,factor").scores == pytest.approx(whole, abs=1e-9)
