"""Small datasets, made on the spot."""

import csv
import json
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from railfast.cli.main import app
from railfast.data.annotations import Box, Dataset, Photo

REPOSITORY = Path(__file__).parents[1]
REAL_DATA = REPOSITORY.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(
    not REAL_DATA.is_dir(), reason="the public datasets are not in ../shared/data"
)


def railfast(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write(root, files):
    """Text, bytes and JSON as given; a (width, height) pair becomes a photo of seeded noise."""
    for seed, (name, content) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            noise = np.random.default_rng(seed).integers(0, 256, (*content[::-1], 3), np.uint8)
            Image.fromarray(noise).save(path)
        elif isinstance(content, dict):
            path.write_text(json.dumps(content))
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def voc_xml(*objects, size=(100, 80), filename="elsewhere.jpg", extra=""):
    body = "".join(
        f"\n<object><name>{name}</name>{extra}<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2 in objects
    )
    dimensions = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{dimensions}{body}</annotation>"


def paper_dataset(labels, names=None, times=None):
    """A dataset with no files: photo i holds a box for each class in `labels[i]`."""
    photos = tuple(
        Photo(
            names[i] if names else f"p{i}.jpg",
            100,
            100,
            tuple(Box(label, 10, 10, 50, 50) for label in own),
            digest=f"digest{i}",
            taken=times[i] if times else None,
        )
        for i, own in enumerate(labels)
    )
    return Dataset(Path(), tuple(sorted({label for own in labels for label in own})), photos)


def kinds(problems):
    return sorted(problem.kind for problem in problems)


def documented(page, language):
    """The first code block in that language on a page of the manual."""
    return (REPOSITORY / "docs" / page).read_text().split(f"```{language}\n")[1].split("```")[0]
