import re

import pytest
from helpers import REPOSITORY, write

from railfast.config import Params, load_params
from railfast.errors import RailfastError
from railfast.explaining import dotted_keys
from railfast.storage import read_record


def params(tmp_path, text):
    return load_params(write(tmp_path, {"params.yaml": text}) / "params.yaml")


def test_the_shipped_file_states_the_defaults():
    shipped = load_params(REPOSITORY / "params.yaml")
    assert (shipped.model_dump(), shipped.resolved) == (Params().model_dump(), Params().resolved)


def test_every_key_is_documented():
    page = (REPOSITORY / "docs" / "params.md").read_text()
    keys = set(dotted_keys(Params))
    leaves = {key for key in keys if not any(other.startswith(f"{key}.") for other in keys)}
    assert [key for key in leaves if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("studdy: quick", ["'studdy'", "'study'"]),
        ("data: {sorce: null}", ["'data.sorce'", "'data.source'"]),
        ("epochs: 3", ["'epochs'", "'train.epochs'"]),
        ("study: paper 1", ["study:", "'paper1'"]),
        ("train: {models: [yolo11n, yolo11-drpa]}", ["train.models", "'yolo11n-drpa'"]),
        ("train: {models: yolo11n}", ["train.models", "a list"]),
        ("train: {size: 300}", ["train.size", "288"]),
        ("train: {epochs: 0}", ["train.epochs", "valid value is 1"]),
        ("train: {optimizer: AdamW}", ["train.optimizer", "valid value is 'adamw'"]),
        ("augment: {mosaic: 50}", ["augment.mosaic", "valid value is 1"]),
        ("placement: {dhsa: [c6]}", ["placement.dhsa", "valid value is 'c"]),
        ("modules: {SE: {block: ca}}", ["modules", "lower-case"]),
        ("modules: {se: {block: se.py}}", ["modules.se", "FILE.py:CLASS"]),
        ("modules: {se: {slots: [c3]}}", ["modules.se", "'block' must be given"]),
        ("modules: {se: {block: ca, slot: [c3]}}", ["modules.se", "'slots'"]),
        ("modules: {se: {block: ca}}", ["modules.se", "needs `slots`"]),
        ("modules: {se: {block: 'no.py:SE', slots: [c3]}}", ["modules.se", "no.py does not exist"]),
        ("modules: {se: {block: ca, slots: [p6]}}\nablation: {factors: [se]}", ["'p6'", "is 'p"]),
        ("ablation: {factors: [dsha]}", ["ablation.factors", "'dhsa'"]),
        ("train: {weights: {yolo11: scratch}}", ["train.weights", "'yolo11n'"]),
        ("split: {pattern: '('}", ["split.pattern", "regular expression"]),
        ("tune: 3", ["tune:", "section"]),
        ("study: a\nstudy: b", ["duplicate key"]),
    ],
)
def test_a_mistake_names_the_key_and_the_nearest_valid_one(text, parts, tmp_path):
    with pytest.raises(RailfastError, match=".*".join(map(re.escape, parts))):
        params(tmp_path, text)


def test_the_paper_studies_use_their_published_recipes(tmp_path):
    one, two = (params(tmp_path, f"study: paper{n}").resolved for n in (1, 2))
    assert [(len(s.models), s.trials, s.photos_seen) for s in (one, two)] == [
        (10, 0, None),
        (13, 0, None),
    ]
    assert [(s.recipe.size, s.recipe.batch, s.recipe.epochs) for s in (one, two)] == [
        (640, 8, 100),
        (640, 16, 300),
    ]
    assert (one.recipe.optimizer, one.recipe.learning_rate) == ("adam", 1e-3)
    assert two.recipe.augment.mosaic == 1


def test_a_study_of_a_users_photos_gains_the_recommended_model(tmp_path):
    assert "railfast-n" not in Params().resolved.models
    assert params(tmp_path, "data: {source: photos}").resolved.models[-1] == "railfast-n"
    chosen = params(tmp_path, "data: {source: photos}\ntrain: {models: [yolo11n]}")
    assert chosen.resolved.models == ("yolo11n",)


def test_overrides_win_and_a_given_rate_is_not_tuned(tmp_path):
    given = params(tmp_path, "train: {epochs: 7, learning_rate: 1e-3}\naugment: {rain: 0.5}")
    recipe = given.recipe(training_photos=10)
    assert (recipe.epochs, recipe.learning_rate, recipe.augment.rain) == (7, 1e-3, 0.5)
    assert (given.tuned_models, recipe.size) == ([], Params().resolved.recipe.size)


def test_a_family_shares_one_search_unless_each_variant_gets_its_own(tmp_path):
    assert Params().tuned_models == ["yolox-nano", "yolo11n"]
    each = params(tmp_path, "tune: {per_variant: true}")
    assert each.tuned_models == list(each.resolved.models)


def test_another_optimiser_brings_its_own_rate(tmp_path):
    assert params(tmp_path, "train: {optimizer: adam}").recipe(100).learning_rate == 1e-3


def test_a_record_from_a_later_version_is_refused(tmp_path):
    with pytest.raises(RailfastError, match="format version 2"):
        read_record(write(tmp_path, {"run.json": {"format_version": 2}}) / "run.json")
