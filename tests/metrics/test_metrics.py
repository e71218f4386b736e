"""Every metric on codes with a known answer."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from disvae_cli import DisvaeError, evaluate
from disvae_cli.config.scores import METRICS, choose_scores
from disvae_cli.metrics.udr import udr
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factor, Factors
from disvae_cli.records.latents import described

LABELLED = [name for one in METRICS.values() if one.needs_labels and one.by_default for name in one.scores]
ROWS = 2400


def random(seed=0):
    return np.random.default_rng(seed)


FACTORS = random().integers(4, size=(ROWS, 2))
PERFECT = FACTORS - 1.5
EIGHTH_TURN = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)


@pytest.fixture(scope="module")
def perfect():
    return evaluate(PERFECT, factors=FACTORS)


def test_perfect_codes(perfect):
    for name in set(LABELLED) - {"sap", "explicitness"}:
        assert perfect.scores[name] == pytest.approx(1, abs=0.02), name
    # One line cannot pick out a middle class, so these two stop short of 1.
    assert perfect.scores["sap"] > 0.2
    assert perfect.scores["explicitness"] > 0.95
    assert perfect.scores["gaussian_tc"] < 0.01
    assert perfect.scores["active_units"] == 2
    assert [perfect.best_factor(0), perfect.best_factor(1)] == ["factor_0", "factor_1"]


def test_the_order_and_sign_of_latents_change_nothing(perfect):
    permuted = evaluate(-PERFECT[:, ::-1], factors=FACTORS)
    assert permuted.scores == pytest.approx(perfect.scores, abs=0.005)
    assert permuted.best_latents() == {"factor_0": 1, "factor_1": 0}


def test_rotated_codes_are_informative_but_entangled():
    rotated = evaluate(PERFECT @ EIGHTH_TURN, factors=FACTORS)
    for name in (
        "mig",
        "sap",
        "sap_continuous",
        "modularity",
        "infom",
        "infoc",
        "dci_disentanglement",
        "dci_completeness",
    ):
        assert rotated.scores[name] < 0.1, name
    for name in ("dci_informativeness", "infoe", "explicitness"):
        assert rotated.scores[name] > 0.95, name
    assert rotated.scores["irs"] < 0.6
    assert rotated.scores["factor"] < 0.8
    assert rotated.best_factor(0) is None


def test_duplicated_latents_are_modular_but_not_compact():
    doubled = evaluate(np.hstack([PERFECT, PERFECT]), factors=FACTORS)
    for name in ("mig", "sap", "sap_continuous"):
        assert doubled.scores[name] == pytest.approx(0, abs=1e-9), name
    for name in ("modularity", "dci_disentanglement", "infom", "irs", "beta", "factor"):
        assert doubled.scores[name] == pytest.approx(1, abs=0.02), name
    assert doubled.scores["dci_completeness"] == pytest.approx(0.5, abs=0.03)
    assert doubled.scores["infoc"] == pytest.approx(1 / 3, abs=0.02)
    assert "linear mix" in doubled.skipped["gaussian_tc"]


def test_noise_scores_at_chance():
    noise = evaluate(random(1).normal(size=(ROWS, 3)), factors=FACTORS)
    for name in ("mig", "sap", "sap_continuous", "infoe", "dci_disentanglement", "dci_completeness"):
        assert noise.scores[name] < 0.03, name
    for name, chance in {"beta": 0.5, "factor": 0.5, "explicitness": 0.5, "dci_informativeness": 0.25}.items():
        assert noise.scores[name] == pytest.approx(chance, abs=0.1), name
    assert [noise.best_factor(latent) for latent in range(3)] == [None] * 3


def test_dead_latents_lower_only_modularity(perfect):
    padded = evaluate(np.hstack([PERFECT, np.full((ROWS, 2), 0.1)]), factors=FACTORS)
    assert padded.scores == pytest.approx(perfect.scores | {"modularity": 0.5}, abs=0.02)


def test_constant_codes_score_zero_or_are_skipped():
    dead = evaluate(Encoded(np.zeros((ROWS, 3)), np.zeros((ROWS, 3))), factors=FACTORS)
    for name in ("mig", "sap", "modularity", "irs", "factor", "dci_disentanglement", "active_units", "kl"):
        assert dead.scores[name] == pytest.approx(0, abs=1e-6), name
    assert {"infom", "infoc", "gaussian_tc"} <= dead.skipped.keys()
    assert any("collapsed" in note for note in dead.notes)


def test_one_latent_or_one_factor():
    one_latent = evaluate(PERFECT[:, 0], factors=FACTORS)
    assert set(LABELLED) & one_latent.skipped.keys() == {"mig", "sap", "sap_continuous", "dci_completeness", "infoc"}
    one_factor = evaluate(PERFECT, factors=FACTORS[:, 0])
    assert set(LABELLED) & one_factor.skipped.keys() == {"beta", "factor", "modularity", "dci_disentanglement", "infom"}
    assert one_factor.scores["mig"] > 0.99


def test_continuous_and_text_factors():
    size = random(2).uniform(size=ROWS)
    colour = np.array(["red", "green", "blue", "grey"])[FACTORS[:, 0]]
    result = evaluate(np.c_[PERFECT[:, 0], 3 * size], factors={"size": size, "colour": colour})
    assert result.best_latents() == {"size": 1, "colour": 0}
    assert min(result.scores[name] for name in ("mig", "beta", "factor", "dci_disentanglement")) > 0.95


def test_unevenly_spaced_labels_keep_their_values():
    years = np.array([1900, 2000, 2001, 2002])[FACTORS[:, 0]]
    result = evaluate(np.c_[years, PERFECT[:, 1]], factors={"year": years}, metrics="sap_continuous")
    assert result.scores["sap_continuous"] > 0.99


def test_constant_id_and_nearly_empty_columns_are_dropped(perfect):
    extra = {
        "colour": np.ones(ROWS),
        "row": np.arange(ROWS),
        "file": [f"{row}.png" for row in range(ROWS)],
        "remark": ["odd", "fine"] + [None] * (ROWS - 2),
    }
    result = evaluate(PERFECT, factors={"a": FACTORS[:, 0], "b": FACTORS[:, 1]} | extra, metrics="mig,dci")
    assert result.factor_names == ("a", "b")
    assert result.scores == {name: perfect.scores[name] for name in result.scores}
    assert all(any(f"'{name}' was left out" in note for note in result.notes) for name in extra)


def test_rows_may_be_unlabelled_repeated_and_shuffled():
    rows = random(3).integers(ROWS, size=ROWS)
    labels = FACTORS[rows].astype(float)
    labels[random(4).uniform(size=ROWS) < 0.3, 0] = np.nan
    result = evaluate(PERFECT[rows], factors=labels, metrics="mig,factor")
    assert min(result.scores.values()) > 0.99
    assert result.settings["train_rows"] == np.isfinite(labels[:, 0]).sum() * 2 // 3
    assert any("lack a label" in note for note in result.notes)


def test_twenty_rows_get_a_warning():
    result = evaluate(PERFECT[:20], factors=FACTORS[:20], metrics="mig")
    assert any("too few" in note for note in result.notes)


def test_repeats_give_the_mean_and_spread_of_single_seeds():
    codes = PERFECT + random(5).normal(size=PERFECT.shape)
    singles = [evaluate(codes, factors=FACTORS, metrics="mig", seed=seed).scores["mig"] for seed in (4, 5, 6)]
    repeated = evaluate(codes, factors=FACTORS, metrics="mig,sap", seed=4, repeats=3)
    assert repeated.scores["mig"] == pytest.approx(np.mean(singles))
    assert repeated.spreads["mig"] == pytest.approx(np.std(singles, ddof=1))
    assert repeated.spreads["mig"] > 0


def test_threads_do_not_change_a_score(monkeypatch):
    codes = (PERFECT + random(5).normal(size=PERFECT.shape))[:300]
    alone = evaluate(codes, factors=FACTORS[:300], metrics="dci")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert evaluate(codes, factors=FACTORS[:300], metrics="dci").scores == alone.scores


@given(st.integers(1, 40), st.integers(1, 3), st.integers(1, 3), st.sampled_from([1, 2, 3, 50]), st.integers(0, 999))
def test_any_small_input_gives_numbers_or_reasons(rows, latents, factors, levels, seed):
    rng = random(seed)
    mean = rng.integers(rng.integers(1, 30), size=(rows, latents)) * rng.choice([1e-20, 1, 1e15])
    codes = Encoded(
        mean,
        rng.normal(size=mean.shape),
        described([str(rng.choice(["gaussian", "quantised", "circular"]))] * mean.shape[1]),
    )
    result = evaluate(codes, factors=rng.integers(levels, size=(rows, factors)), metrics="all,d_lsbd")
    assert sorted([*result.scores, *result.skipped]) == sorted(choose_scores(["all"]))
    json.dumps(result.to_json(), allow_nan=False)


def test_metric_names():
    assert choose_scores(["DCI", "mig"]) == ("mig", "dci_completeness", "dci_disentanglement", "dci_informativeness")
    assert "log_likelihood" in set(choose_scores(["all"])) - set(choose_scores())
    with pytest.raises(DisvaeError, match="Did you mean modularity"):
        choose_scores(["modularty"])


STEPS = np.indices((16, 12)).reshape(2, -1).T
ANGLES = 2 * np.pi * STEPS / [16, 12]
CYCLES = Factors(STEPS, (Factor("x", period=16), Factor("y", period=12)))


def torus(angles):
    return np.hstack([np.cos(angles), np.sin(angles)])


def test_d_lsbd_is_zero_on_a_torus_in_any_basis_and_row_order():
    rows = random().permutation(len(STEPS))
    codes = torus(ANGLES * [3, -1] + 1) @ random().normal(size=(4, 6)) + 5
    result = evaluate(codes[rows], factors=CYCLES.take(rows))
    assert result.scores["d_lsbd"] == pytest.approx(0, abs=0.01)


def test_d_lsbd_is_high_for_noise_and_undefined_without_a_cyclic_grid():
    assert evaluate(random().normal(size=(192, 4)), factors=CYCLES, metrics="d_lsbd").scores["d_lsbd"] > 0.9
    assert "two directions" in evaluate(ANGLES, factors=CYCLES, metrics="d_lsbd").skipped["d_lsbd"]
    holed = evaluate(torus(ANGLES)[1:], factors=CYCLES.take(slice(1, None)), metrics="d_lsbd")
    assert "every combination" in holed.skipped["d_lsbd"]
    assert "cyclic" in evaluate(torus(ANGLES), factors=STEPS).skipped["d_lsbd"]
    assert evaluate(torus(ANGLES), factors=STEPS, metrics="d_lsbd").scores["d_lsbd"] < 0.01


def test_angles_score_the_same_wherever_the_circle_is_cut():
    steps = np.tile(STEPS, (8, 1))
    angles = 2 * np.pi * steps / [16, 12] + 0.02 * random().normal(size=steps.shape)
    factors, metrics = Factors(steps, CYCLES.columns), "mig,irs,factor,beta,d_lsbd"
    here, there = (
        evaluate(
            Encoded(np.angle(np.exp(1j * (angles + turn))), latents=described(["circular"] * angles.shape[1])),
            factors=factors,
            metrics=metrics,
        )
        for turn in (0, 1)
    )
    assert here.scores == pytest.approx(there.scores, abs=1e-3)
    assert here.scores["d_lsbd"] < 0.01
    assert here.scores["factor"] == 1


def test_kl_split_of_correlated_gaussians():
    # The codes' marginal is Gaussian with unit variances and correlation 0.6, so each part has a closed form.
    mean = random().normal(size=(4000, 1)).repeat(2, 1) * np.sqrt(0.6)
    result = evaluate(Encoded(mean, np.full(mean.shape, np.log(0.4))), metrics="kl,kl_split")
    correlation = -np.log(1 - 0.6**2) / 2
    expected = {
        "kl": -np.log(0.4),
        "kl_total_correlation": correlation,
        "kl_mutual_information": -np.log(0.4) - correlation,
        "kl_dimensionwise": 0,
    }
    assert result.scores == pytest.approx(expected, abs=0.04)


def test_udr_ranks_agreeing_models_first():
    truth = random().normal(size=(1000, 2))
    narrow = np.full((1000, 2), -4.0)
    dead = 0.01 * random(1).normal(size=(1000, 1))
    models = [
        Encoded(truth, narrow),
        Encoded(np.c_[dead, -3 * truth[:, ::-1]], np.c_[0 * dead, narrow]),
        Encoded(truth, latents=described(["quantised"] * truth.shape[1])),
        Encoded(truth[:, ::-1], narrow),
        Encoded(truth @ EIGHTH_TURN, narrow),
        Encoded(dead, 0 * dead),
    ]
    # Lasso shrinks a perfect match to 0.9, and an even mix of two to (0.71 - 0.1) / 2.
    assert udr(models) == pytest.approx([0.9, 0.9, 0.9, 0.9, 0.3, 0], abs=0.02)
    with pytest.raises(DisvaeError, match="two models"):
        udr(models[:1])
