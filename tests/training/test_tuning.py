import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from railfast.recipe import Recipe, SearchSpace
from railfast.training import tuning
from railfast.training.runs import Run

RECIPE = Recipe(size=64, epochs=3, batch=4)
SPACE = SearchSpace(optimizer=("muon", "adamw"), box_gain=(0.5, 2), augment_strength=(0.5, 2))


def test_an_interrupted_search_goes_on_without_repeats(training_data, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    run, store = Run("yolox-nano", 0, RECIPE, training_data), tmp_path / "store"
    first = tuning.tune(run, SPACE, 3, store, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuning, "train", killed)
        tuning.tune(run, SPACE, 6, store, tmp_path)
    (journal,) = store.glob("*/journal.log")
    journal.write_bytes(journal.read_bytes() + b'{"half a li')
    result = tuning.tune(run, SPACE, 6, store, tmp_path)

    assert result["trials"][:3] == first["trials"]
    assert len({str(trial["settings"]) for trial in result["trials"]}) == 6
    assert result["trials"][0]["settings"]["learning_rate"] == RECIPE.learning_rate
    study = optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(journal)))
    )
    assert not study.get_trials(states=[optuna.trial.TrialState.RUNNING])
    assert result["best"] == study.best_params


def test_hopeless_trials_are_pruned_and_the_rate_is_found_to_matter(
    training_data, tmp_path, monkeypatch
):
    def better_at_higher_rates(run, folder, cache, on_epoch):
        history = []
        for epoch in range(1, run.recipe.epochs + 1):
            history.append({"epoch": epoch, "val_map50_95": epoch * run.recipe.learning_rate})
            on_epoch(history)
        return {"history": history, "best": history[-1]}

    monkeypatch.setattr(tuning, "train", better_at_higher_rates)
    run = Run("yolox-nano", 0, RECIPE.changed(epochs=18), training_data)
    result = tuning.tune(run, SearchSpace(box_gain=(0.5, 2)), 20, tmp_path, tmp_path)
    pruned = [trial for trial in result["trials"] if trial["pruned"]]
    assert pruned
    assert all(len(trial["curve"]) < 6 for trial in pruned)
    assert result["best"]["learning_rate"] == 2
    assert result["importance"]["learning_rate"] > result["importance"]["box_gain"]


def test_choices_multiply_the_recipe_and_an_optimiser_brings_its_rate():
    choices = {"optimizer": "sgd", "learning_rate": 2, "box_gain": 0.5, "augment_strength": 3}
    tuned = RECIPE.tuned(choices)
    assert (tuned.optimizer, tuned.learning_rate, tuned.box_gain) == ("sgd", 0.02, 0.5)
    assert (tuned.augment.mosaic, tuned.augment.flip) == (1, RECIPE.augment.flip)
