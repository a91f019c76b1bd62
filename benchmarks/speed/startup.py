"""What a user waits for before any real work."""

from collections.abc import Iterator
from statistics import median

from benchmarks.speed.bench import Bench, Row, times
from benchmarks.speed.prediction import SIZE, linked, peer_int8, shipped
from railfast.parallel import core_count
from railfast.storage import read_record

TINY = """
data: {{sample_photos: 20}}
tune: {{trials: 0}}
train: {{models: [yolox-nano], seeds: {}, size: 64, epochs: 1}}
compute: {{threads: {}}}
"""
MORE_SEEDS = 20


def first_answers(bench: Bench) -> Iterator[Row]:
    seconds = median(bench.railfast("--help").seconds for _ in range(5))
    yield Row("`railfast --help`", "", f"{seconds:.2f} s")
    yield Row("`railfast models`", "", f"{bench.railfast('models').seconds:.1f} s")
    photo = linked(bench, bench.data, 1)
    theirs = bench.peer("predict", model=peer_int8(bench, 1), source=photo, imgsz=SIZE)[0].seconds
    for kind in ("onnx", "int8"):
        words = "predict", shipped(bench, "yolo11n", kind), photo, "--out=found.json"
        ours = median(bench.railfast(*words).seconds for _ in range(3))
        yield Row(
            f"First detection, {kind}", f"{theirs:.1f} s", f"{ours:.2f} s", times(theirs / ours)
        )


def orchestration(bench: Bench) -> Iterator[Row]:
    """A study with next to nothing to compute, so that its time is an upper bound."""
    seconds, training = [], []
    for seeds in (1, 1 + MORE_SEEDS):
        bench.railfast("init", study := bench.fresh(f"study-{seeds}"))
        (study / "params.yaml").write_text(TINY.format(seeds, core_count()))  # one run at a time
        seconds.append(bench.timed("dvc", "repro", folder=study).seconds)
        records = map(read_record, study.glob("data/runs/*/run.json"))
        training.append(sum(row["seconds"] for run in records for row in run["history"]))
    first, many = (whole - own for whole, own in zip(seconds, training, strict=True))
    yield Row("`dvc repro` on a tiny study, less its epochs", "", f"{first:.0f} s")
    each = (many - first) / MORE_SEEDS
    yield Row("The same for each further run, with its detection and scores", "", f"{each:.2f} s")
    yield Row("`dvc repro` again", "", f"{bench.timed('dvc', 'repro', folder=study).seconds:.1f} s")
    for seeds in (1, 1 + MORE_SEEDS):
        timing = bench.timed("dvc", "repro", "-sf", "report", folder=bench.work / f"study-{seeds}")
        yield Row(f"The `report` stage alone, {seeds} runs", "", str(timing))
