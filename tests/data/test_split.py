import csv
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from helpers import REAL_DATA, needs_real_data, paper_dataset, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from railfast.data.ingest.audit import audit
from railfast.data.ingest.survey import survey
from railfast.data.splitting.grouping import connected_groups
from railfast.data.splitting.kinship import SAME_PIXELS, Grouping, Link, find_links
from railfast.data.splitting.similarity import Signatures
from railfast.data.splitting.split import SPLITS, keep_split, make_split
from railfast.data.splitting.split_files import read_split_table, write_split_table
from railfast.data.splitting.stratify import stratify
from railfast.errors import RailfastError

seeds = st.integers(0, 10_000)


def links_of(dataset, **grouping):
    return find_links(dataset.photos, [], Grouping(**grouping))


def groups_of(names, **grouping):
    dataset = paper_dataset([["a"]] * len(names), names)
    return connected_groups(len(names), links_of(dataset, **grouping)).tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a_jpg.rf.01ab.jpg", "x/a_jpg.rf.77cd.jpg", "b_jpg.rf.01ab.jpg"], [0, 0, 1]),
        (["7.jpg", "7 - Copy.jpg", "7_aug2.png", "7_flip_rot90.jpg", "7 (1).jpg"], [0] * 5),
        (["trip.jpg", "trip - Copy.jpg", "Copy of trip.jpg"], [0, 0, 0]),
        (["trip (1).jpg", "trip (2).jpg", "clip_rot_1.jpg", "clip_rot_2.jpg"], [0, 1, 2, 3]),
        (["monday/1.jpg", "tuesday/1.jpg"], [0, 1]),
        (["IMG_20201114_100059.jpg", "2020-11-14 10.01.02.jpg", "20201114_100106.jpg"], [0, 0, 1]),
    ],
)
def test_names_group_photos(names, expected):
    assert groups_of(names) == expected


def test_the_users_pattern_and_table_group_photos(tmp_path):
    names = ["km1/a.jpg", "km1/b.jpg", "km2/c.jpg", "d.jpg"]
    assert groups_of(names, pattern=r"km\d+") == [0, 0, 1, 2]
    write(tmp_path, {"t.csv": "\ufeffSections\n\nFile;Group\nkm2\\c.jpg;x\nd.jpg; x\n;\n"})
    assert groups_of(names, table=tmp_path / "t.csv") == [0, 1, 2, 2]
    with pytest.raises(RailfastError, match="matches no photo"):
        groups_of(names, pattern="section")
    with pytest.raises(RailfastError, match=r"t\.csv:4.*not a photo"):
        groups_of(names[:2], table=tmp_path / "t.csv")


def test_exif_times_and_identical_files_group_photos(tmp_path):
    for name, second in zip("abc", (10, 12, 30), strict=True):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 12:00:{second}"
        Image.new("L", (40, 40), second).save(tmp_path / f"{name}.jpg", exif=exif)
    write(tmp_path, {"d.png": (9, 9), "a.txt": "0 .5 .5 .2 .2"})
    write(tmp_path, {"e.png": (tmp_path / "d.png").read_bytes()})
    dataset = survey(tmp_path).dataset
    assert connected_groups(5, links_of(dataset)).tolist() == [0, 0, 1, 2, 2]
    assert connected_groups(5, links_of(dataset, burst_seconds=0)).tolist() == [0, 1, 2, 3, 3]


def test_edited_copies_join_their_source_and_similar_scenes_do_not(sample):
    edits = [
        ImageOps.mirror,
        lambda image: image.rotate(23),
        lambda image: image.rotate(90).crop((40, 70, 330, 340)),
        lambda image: image.resize((200, 150)),
        lambda image: ImageEnhance.Brightness(ImageOps.flip(image)).enhance(0.5),
    ]
    scenes = [Image.open(sample.path(photo)) for photo in sample.photos]
    copies = [edit(scene) for edit, scene in zip(edits, scenes, strict=False)]
    names = [str(number) for number in range(len(scenes + copies))]
    with closing(Signatures()) as signatures:
        for name, image in zip(names, scenes + copies, strict=True):
            signatures.add(name, np.asarray(ImageOps.contain(image, (288, 288))))
        assert signatures.similar_pairs(names) == [(i, len(scenes) + i) for i in range(len(edits))]


@given(seeds)
def test_groups_stay_whole_and_classes_get_their_share(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, 150)
    group_labels = rng.choice(["common", "scarce"], len(sizes), p=[0.75, 0.25])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    names = [f"g{group}/{index}.jpg" for index, group in enumerate(groups)]
    dataset = paper_dataset([[group_labels[group]] for group in groups], names)
    split = make_split(dataset, links_of(dataset, pattern=r"g\d+"), seed=seed)
    assert len(set(zip(groups, split.splits, strict=True))) == len(sizes)
    for name, share in zip(SPLITS, (0.8, 0.1, 0.1), strict=True):
        for label, count in split.part(dataset, name).count_boxes().items():
            assert count / dataset.count_boxes()[label] == pytest.approx(share, abs=0.02)


@given(seeds)
def test_every_class_reaches_every_split_whenever_that_is_possible(seed):
    rng = np.random.default_rng(seed)
    counts = np.column_stack([rng.integers(1, 9, 7), rng.random((7, 4)) < 0.6])
    every_way = np.array(list(product(range(3), repeat=7)))

    def complete(splits):
        return np.all([((splits == split) @ counts > 0).all(-1) for split in range(3)], 0)

    assert complete(stratify(counts, np.full(7, -1), seed)) == complete(every_way).any()


def test_a_class_in_too_few_groups_is_named():
    dataset = paper_dataset([["a"]] * 30 + [["rare"]] * 2)
    split = make_split(dataset, [])
    assert sorted(split.splits[-2:]) == ["test", "train"]
    assert "'rare' is in 2 groups, and has no boxes in val" in split.notes[0]


def test_too_few_groups_are_refused():
    dataset = paper_dataset([["a"]] * 20, times=[5.0] * 10 + [99.0] * 10)
    with pytest.raises(RailfastError, match=r"only 2 independent groups.*same second"):
        make_split(dataset, links_of(dataset))


def test_a_continuous_capture_is_cut_and_no_neighbours_straddle_the_cuts(tmp_path):
    dataset = paper_dataset([["a"]] * 400, times=[1.0 + second for second in range(400)])
    split = make_split(dataset, links_of(dataset))
    assert split.splits.count("train") == pytest.approx(320, abs=12)
    used = {index: name for name in SPLITS for index in split.members(name)}
    assert all(used.get(i + gap, name) == name for i, name in used.items() for gap in (1, 2, 3))
    assert len(used) > 370

    write_split_table(tmp_path / "split.csv", dataset, split)
    given_splits, group_links = read_split_table(tmp_path / "split.csv", dataset)
    reread = keep_split(dataset, links_of(dataset) + group_links, given_splits)
    assert reread.withheld == split.withheld

    longer = paper_dataset([["a"]] * 500, times=[1.0 + second for second in range(500)])
    extended = make_split(longer, links_of(longer), [*split.splits, *[None] * 100])
    assert extended.splits[:400] == split.splits


def test_added_photos_move_earlier_ones_only_by_joining_groups():
    first = make_split(paper_dataset([["a"]] * 50), [])
    larger, earlier = paper_dataset([["a"]] * 100), [*first.splits, *[None] * 50]
    second = make_split(larger, [], earlier)
    assert second.splits[:50] == first.splits
    assert Counter(second.splits) == {"train": 80, "val": 10, "test": 10}

    ends = [first.splits.index(name) for name in ("train", "test")]
    joined = make_split(larger, [Link(end, 99, SAME_PIXELS) for end in ends], earlier)
    assert [i for i in range(50) if joined.splits[i] != first.splits[i]] == ends[1:]
    assert f"p{ends[1]}.jpg (test to train)" in joined.notes[0]


def test_a_users_split_loses_only_its_training_side_copies():
    given_splits = ["train", "train", "val", "val", "test", "test"]
    links = [Link(0, 4, SAME_PIXELS), Link(2, 5, SAME_PIXELS)]
    split = keep_split(paper_dataset([["a"]] * 6), links, given_splits)
    assert [split.members(name) for name in SPLITS] == [[1], [3], [4, 5]]
    assert "p0.jpg" in split.notes[0]


def test_a_split_table_keeps_names_as_text(tmp_path):
    dataset = paper_dataset([["a"]] * 4, ["=1+1.jpg", "'@a.jpg", 'a,"b".jpg', "-扣件.jpg"])
    split = make_split(dataset, [])
    write_split_table(tmp_path / "s.csv", dataset, split)
    assert "\n=" not in (tmp_path / "s.csv").read_text()
    assert read_split_table(tmp_path / "s.csv", dataset)[0] == split.splits


def test_the_audit_finds_duplicates_conflicts_and_leaks():
    dataset = paper_dataset([["a"], ["b"], ["a"]])
    first, second, third = dataset.photos
    twin = replace(second, digest=first.digest, given_split="test")
    dataset = dataset.with_photos([replace(first, given_split="train"), twin, third])
    problems = audit(dataset, [], links_of(dataset))["problems"]
    assert {(problem["file"], problem["kind"]) for problem in problems} == {
        ("p1.jpg", kind) for kind in ("duplicate", "conflicting-labels", "leak")
    }


@needs_real_data
def test_rail_clips_splits_without_leaks_and_its_published_leaks_are_found():
    dataset, problems, similar = survey(REAL_DATA / "rail-clips")
    links = find_links(dataset.photos, similar, Grouping())
    with (REAL_DATA / "rail-clips-split.csv").open() as file:
        truth = {row["file"]: row for row in csv.DictReader(file)}
    split = make_split(dataset, links)
    ours, published = defaultdict(set), defaultdict(set)
    for photo, name in zip(dataset.photos, split.splits, strict=True):
        for column in ("photo", "group"):
            ours[column, truth[photo.file][column]].add(name)
        published[truth[photo.file]["group"]].add(photo.given_split)
    assert all(len(names) == 1 for names in ours.values())
    assert len(split.members("train")) / 490 == pytest.approx(0.8, abs=0.03)

    held_out = (photo.file for photo in dataset.photos if photo.given_split != "train")
    leaks = {file for file in held_out if "train" in published[truth[file]["group"]]}
    reported = audit(dataset, problems, links)["problems"]
    assert len(leaks) == 42
    assert leaks <= {problem["file"] for problem in reported if problem["kind"] == "leak"}
