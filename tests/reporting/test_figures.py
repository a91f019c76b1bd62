import pytest

from railfast.reporting.figures import forest
from railfast.reporting.tables import signed


def forest_of(*reaches):
    rows = [
        {"model": "new", "against": "base", "verdict": "inconclusive", "difference": 0.01}
        | {"low": reach and 0.01 - reach, "high": reach and 0.01 + reach}
        for reach in reaches
    ]
    models = [{"model": "new"}, {"model": "base"}]
    return forest({"comparisons": rows, "models": models, "metric": "map50"})


def arrows(axes):
    return [(line.get_marker(), *line.get_ydata()) for line in axes.lines if not line.get_clip_on()]


def test_one_wide_interval_ends_in_arrows_and_leaves_the_others_readable():
    axes = forest_of(0.04, 0.04, 0.6)
    assert axes.get_xlim() == pytest.approx((-10, 10))
    assert arrows(axes) == [("<", 2), (">", 2)]


@pytest.mark.parametrize("reaches", [(0.6,), (0.04, 0.06), (None, None)])
def test_intervals_that_are_alike_or_unknown_are_not_cut(reaches):
    assert not arrows(forest_of(*reaches))


def test_a_difference_that_rounds_to_zero_is_not_shown_as_a_loss():
    assert [signed(x) for x in (-0.0002, -0.002)] == ["+0.0", "−0.2"]
