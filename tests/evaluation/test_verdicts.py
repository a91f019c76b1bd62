import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import SCENARIOS, has_verdict, simulated_table
from railfast.evaluation.contrasts import Contrast, comparisons, interactions, main_effects
from railfast.evaluation.summary import summarise_resamples
from railfast.evaluation.verdicts import judge, unpaired_reach
from railfast.models.catalogue import PAPER1, PAPER2, find_variant

PAIR = [Contrast("new", "base", {"new": 1, "base": -1})]


def variants(names):
    return [find_variant(name, {}) for name in names]


def table(by_seed, photo_noise=0.0):
    """The same photos help or harm every seed alike."""
    luck = np.append(0, np.random.default_rng(0).normal(0, photo_noise, 1000))
    return np.array(by_seed)[:, None] + luck


def test_where_only_seeds_vary_the_interval_is_the_paired_t_tests():
    new, base = [0.61, 0.66, 0.63, 0.67], [0.60, 0.62, 0.61, 0.62]
    (row,) = judge(PAIR, {"new": table(new), "base": table(base)}, groups=50)
    expected = stats.ttest_rel(new, base).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(expected)


def test_an_unpaired_gap_is_covered_whichever_noise_dominates():
    rng, trials = np.random.default_rng(0), 400
    for seed_noise, photo_noise in ((0.03, 0.001), (0.001, 0.03), (0.02, 0.02)):
        misses = 0
        for _ in range(trials):
            honest, leaky = (
                table(
                    rng.normal(rng.normal(0, k * photo_noise), k * seed_noise, 5), k * photo_noise
                )
                for k in (1, 0.3)
            )
            gap = leaky[:, 0].mean() - honest[:, 0].mean()
            misses += abs(gap) > unpaired_reach((honest, 80), (leaky, 140))
        assert 0.005 < misses / trials < 0.08
    assert unpaired_reach((table([0.9]), 80), (table([0.1]), 140)) is None


def test_one_seed_gives_no_verdict_however_large_the_gap():
    (row,) = judge(PAIR, {"new": table([0.9]), "base": table([0.1])}, groups=500)
    assert (row["verdict"], row["low"], row["to_settle"]) == (
        "inconclusive",
        None,
        "3 or more seeds",
    )


def test_an_interval_ends_where_scores_do():
    (row,) = judge(PAIR, {"new": table([0.5, 0.9]), "base": table([0.5, 0.5])}, groups=50)
    assert (row["low"], row["high"], row["detectable"]) == (-1, 1, None)


@pytest.mark.parametrize(
    ("new", "photo_noise", "verdict", "remedy"),
    [
        ([0.70, 0.71, 0.72], 0.01, "better", ""),
        ([0.30, 0.31, 0.32], 0.01, "worse", ""),
        ([0.50, 0.53, 0.56], 0.001, "inconclusive", "10 seeds"),
        ([0.530, 0.531, 0.532], 0.02, "inconclusive", "5× the test photos"),
    ],
)
def test_verdicts_and_what_would_settle_them(new, photo_noise, verdict, remedy):
    (row,) = judge(PAIR, {"new": table(new, photo_noise), "base": table([0.5] * 3)}, groups=50)
    assert (row["verdict"], row["to_settle"]) == (verdict, remedy)


def test_false_verdicts_are_rare_and_true_differences_are_found():
    rng, noise = np.random.default_rng(0), SCENARIOS["even mix"]
    assert np.mean([has_verdict(simulated_table(rng, noise, 3, 30)) for _ in range(200)]) <= 0.05
    planted = [simulated_table(rng, noise, 5, 30, errors=5)[-1] for _ in range(50)]
    assert np.mean([row["verdict"] == "better" for row in planted]) >= 0.8


def test_variants_meet_their_base_and_bases_meet_the_first():
    pairs = comparisons(variants(["yolo11n-ppa", "yolo11n", "yolox-nano", "yolox-nano-ca"]))
    assert [(pair.name, pair.against) for pair in pairs] == [
        ("yolo11n-ppa", "yolo11n"),
        ("yolox-nano", "yolo11n"),
        ("yolox-nano-ca", "yolox-nano"),
    ]


def test_a_factorial_recovers_planted_effects():
    def score(held):
        return 0.5 + 0.04 * ("dhsa" in held) + 0.02 * ("bra" in held and "ppa" in held)

    family = variants(PAPER2)
    scores = {variant.name: table([score(variant.modules)] * 2) for variant in family}
    rows = judge([*main_effects(family), *interactions(family)], scores, 9)
    effects = {row["model"]: row["difference"] for row in rows}
    assert len(effects) == 7
    nonzero = {name: size for name, size in effects.items() if abs(size) > 1e-9}
    assert nonzero == pytest.approx({"dhsa": 0.04, "bra": 0.01, "ppa": 0.01, "bra × ppa": 0.01})


def test_a_ladder_has_effects_only_where_two_models_differ_in_one_module():
    family = variants(PAPER1)
    assert {effect.name: effect.weights for effect in main_effects(family)} == {
        "neck_ca": {"yolox-nano-ca-asff": 1, "yolox-nano-bca-asff": -1},
        "asff": {"yolox-nano-ca-asff": 1, "yolox-nano-ca": -1},
    }
    assert not list(interactions(family))
    assert not list(main_effects(variants(["yolo11n", "yolo11n-dhsa", "yolo11n-bra"])))


def test_fifty_seeds_take_the_place_of_fifty_resamples():
    by_seed = np.linspace(0.4, 0.6, 50)
    resampled = np.stack([table(by_seed, 0.001)] * 2, 1)
    assert summarise_resamples(resampled)["map50_sd"] == pytest.approx(by_seed[1:-1].std(ddof=1))
    assert summarise_resamples(resampled[:49])["map50_sd"] < 0.002
