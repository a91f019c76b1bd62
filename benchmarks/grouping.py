"""How well photos are grouped by their pixels alone.

    uv run python benchmarks/grouping.py [FOLDER ...]

Each source photo gets edited copies, and all are saved under random names. Without a folder the
sources are drawn scenes, which share their rail, sleepers and fasteners and so are hard to keep
apart. From a Roboflow export, one file per original is used.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from railfast.data.ingest.survey import survey
from railfast.data.sample.scene import draw_scene
from railfast.data.splitting.grouping import connected_groups
from railfast.data.splitting.kinship import Grouping, find_links

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def crop(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    size = np.array(image.size) * rng.uniform(0.6, 0.9, 2)
    corner = rng.uniform(0, image.size - size)
    return image.crop((*corner, *(corner + size)))


def rescale(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.resize(tuple(int(side) for side in np.array(image.size) * rng.uniform(0.4, 1.6)))


def relight(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    brighter = ImageEnhance.Brightness(image).enhance(rng.uniform(0.5, 1.4))
    return ImageEnhance.Contrast(brighter).enhance(rng.uniform(0.7, 1.3))


def three_edits(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    for name in rng.choice(list(EDITS)[:-1], 3, replace=False):
        image = EDITS[name](image, rng)
    return image


EDITS: dict[str, Edit] = {
    "mirrored": lambda image, rng: (ImageOps.mirror, ImageOps.flip)[rng.integers(2)](image),
    "turned": lambda image, rng: image.rotate(90 * rng.integers(1, 4), expand=True),
    "rotated": lambda image, rng: image.rotate(rng.uniform(-30, 30), Image.Resampling.BILINEAR),
    "cropped": crop,
    "rescaled": rescale,
    "relit": relight,
    "three edits": three_edits,
}


def measure(title: str, sources: list[Image.Image], seed: int) -> None:
    rng, origin = np.random.default_rng(seed), {}
    with TemporaryDirectory() as folder:
        for index, source in enumerate(sources):
            for edit in ("", *rng.choice(list(EDITS), 2, replace=False)):
                path = Path(folder, f"{rng.bytes(8).hex()}.jpg")
                (EDITS[edit](source, rng) if edit else source).save(path, quality=85)
                path.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2\n")
                origin[path.name] = index, str(edit)
        started = time.perf_counter()
        dataset, _, similar = survey(Path(folder))
        seconds = time.perf_counter() - started

    groups = connected_groups(len(origin), find_links(dataset.photos, similar, Grouping()))
    group_of = {origin[p.file]: group for p, group in zip(dataset.photos, groups, strict=True)}
    copies = [(index, edit) for index, edit in group_of if edit]
    missed = Counter(edit for index, edit in copies if group_of[index, edit] != group_of[index, ""])
    apart = len({group_of[index, ""] for index in range(len(sources))})
    print(
        f"{title}: {1 - missed.total() / len(copies):.1%} of {len(copies)} copies joined their "
        f"source; {len(sources)} sources in {apart} groups; {seconds:.1f} s. Missed: {dict(missed)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--drawn", type=int, default=200, help="the number of drawn sources")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for folder in options.folders:
        originals = {path.name[:19]: path for path in sorted(folder.rglob("*.jpg"), reverse=True)}
        photos = [Image.open(path).convert("RGB") for path in originals.values()]
        measure(folder.name, photos, options.seed)
    if not options.folders:
        scenes = [draw_scene((options.seed, index))[0] for index in range(options.drawn)]
        measure("drawn (synthetic)", [Image.fromarray(scene) for scene in scenes], options.seed)
