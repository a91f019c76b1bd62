"""Times railfast and its peers in turn, and prints a Markdown table of the ratios.

    uv run python -m benchmarks.speed DATA SPLIT.csv WORK [CASE ...]

Run nothing else meanwhile. WORK keeps the peers' environment, the generated photos and the trained
models, which later cases use. All the cases take one to two hours on 2 cores.
"""

import argparse
from pathlib import Path

from benchmarks.speed import evaluation, features, prediction, startup, training
from benchmarks.speed.bench import Bench
from railfast.hardware import describe_hardware, pick_device

CASES = {
    "train": training.whole_command,
    "accuracy": training.time_to_accuracy,
    "large-photos": training.large_photos,
    "memory": training.memory_by_photos,
    "predict": prediction.folders,
    "modules": prediction.cost_of_modules,
    "evaluate": evaluation.resampling,
    "study-scoring": evaluation.large_study,
    "startup": startup.first_answers,
    "orchestration": startup.orchestration,
    "datasets": features.dataset_commands,
    "shipping": features.shipping_commands,
}

parser = argparse.ArgumentParser(description=__doc__)
for name in ("data", "split", "work"):
    parser.add_argument(name, type=lambda text: Path(text).absolute())
parser.add_argument("cases", nargs="*", choices=CASES)
parser.add_argument("--epochs", type=int, default=20, help="of `train`")
options = parser.parse_args()

bench = Bench(options.data, options.split, options.work, options.epochs)
print(
    f"{describe_hardware(pick_device())}\n\n| Work | Peer | railfast | Ratio |\n|---|---|---|---|"
)
for case in options.cases or CASES:
    for row in CASES[case](bench):
        print(f"| {' | '.join(row)} |", flush=True)
