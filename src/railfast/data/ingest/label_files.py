"""Recognises every label file in a dataset by its content, and parses it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import yaml
from lxml import etree

from railfast.data.annotations import MANIFEST, load_dataset
from railfast.data.formats import coco, labelme, voc, yolo
from railfast.data.formats.parsed import Labels, Shape
from railfast.data.ingest.layout import PhotoIndex, folded, split_named
from railfast.data.ingest.problems import Problems

MAX_LABEL_BYTES = 10**9
OTHER_VOC_TASKS = ("Action", "Layout", "Segmentation")  # their lists split the photos differently


class LabelFiles:
    """`labels`, the classes `declared` in lists, and the splits that lists of files assign."""

    def __init__(
        self, root: Path, files: Sequence[PurePosixPath], photos: PhotoIndex, problems: Problems
    ) -> None:
        self.root, self.photos, self.problems = root, photos, problems
        self.labels: list[Labels] = []
        self.declared: list[str] = []
        self.listed_splits: dict[PurePosixPath, set[str]] = {}
        self.unreadable: set[PurePosixPath] = set()
        self._class_lists: dict[PurePosixPath, dict[int, str]] = {}
        self.synthetic = False
        self._unnamed = False

        lists = [f for f in files if yolo.is_class_list(f) and not photos.has_stem_of(f)]
        for file in lists:
            with self._reporting(file):
                self._read_class_list(file)
        readers = {".txt": self._read_text, ".xml": self._read_xml, ".json": self._read_json}
        for file in sorted(set(files) - set(lists)):
            if reader := readers.get(file.suffix.lower()):
                with self._reporting(file):
                    reader(file)

    @property
    def class_order(self) -> list[str]:
        listed = (name for names in self._class_lists.values() for name in names.values())
        return [*self.declared, *listed]

    @contextmanager
    def _reporting(self, file: PurePosixPath) -> Iterator[None]:
        line = None
        try:
            yield
            return
        except UnicodeError:
            cause = "it is not UTF-8 text. Save it as UTF-8"
        except json.JSONDecodeError as error:
            cause, line = f"it is not valid JSON ({error.msg}). Export it again", error.lineno
        except etree.XMLSyntaxError as error:
            cause, line = f"it is not valid XML ({error.msg}). Export it again", error.lineno
        except yaml.YAMLError as error:
            cause = f"it is not valid YAML ({' '.join(str(error).split())})"
        except KeyError as error:
            cause = f"the field {error} is missing. Export it again"
        except TypeError, AttributeError, RecursionError:
            cause = "its fields are not laid out as the format requires. Export it again"
        except (ValueError, OSError) as error:
            cause = str(error)
        self.unreadable.add(file)
        self.problems.error(str(file), "bad-file", f"cannot be read: {cause}.", line)

    def _bytes(self, file: PurePosixPath) -> bytes:
        path = self.root / file
        if not path.is_file():
            raise ValueError("it is a broken link, or no ordinary file")
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise ValueError(f"it is larger than {MAX_LABEL_BYTES // 10**6:,} MB. Divide it")
        return path.read_bytes()

    def _text(self, file: PurePosixPath) -> str:
        return self._bytes(file).decode("utf-8-sig")

    def _read_class_list(self, file: PurePosixPath) -> None:
        names = yolo.parse_class_list(self._text(file), file)
        if not names:
            return
        if _spelling(self._class_lists.setdefault(file.parent, names)) != _spelling(names):
            raise ValueError("another class list in its folder disagrees with it. Keep one")

    def _class_names(self, file: PurePosixPath) -> dict[int, str] | None:
        """The nearest list in the file's folder or above it, or else the only list there is."""
        lists = self._class_lists
        if nearest := next((lists[folder] for folder in file.parents if folder in lists), None):
            return nearest
        if len({_spelling(names) for names in lists.values()}) > 1:
            raise ValueError("the class lists differ, and none is in its folder. Put one there")
        if not lists and not self._unnamed:
            self._unnamed = True
            message = "no classes.txt or data.yaml names the classes, so their ids serve as names."
            self.problems.warn(str(file), "unnamed-classes", message)
        return next(iter(lists.values()), None)

    def _read_text(self, file: PurePosixPath) -> None:
        among_labels = "labels" in map(folded, file.parent.parts)
        aside = split_named(file.stem) or folded(file.stem).startswith(("readme", "licen"))
        if self.photos.has_stem_of(file) or (among_labels and not aside):
            names = self._class_names(file)
            self.labels.append(yolo.parse(self._text(file), file, names, self.problems))
            self.declared += [name for name in (names or {}).values() if name not in self.declared]
        elif (split := split_named(file.stem)) and file.parent.name not in OTHER_VOC_TASKS:
            for name in filter(None, map(str.strip, self._text(file).splitlines())):
                for photo in self.photos.named(name):
                    self.listed_splits.setdefault(photo, set()).add(split)

    def _read_xml(self, file: PurePosixPath) -> None:
        if labels := voc.parse(self._bytes(file), file, self.problems):
            self.labels.append(labels)

    def _read_json(self, file: PurePosixPath) -> None:
        document = json.loads(self._bytes(file))
        if coco.is_coco(document):
            labels, declared = coco.parse(document, file, self.problems)
            self.labels += labels
            self.declared += declared
        elif labelme.is_labelme(document):
            self.labels.append(labelme.parse(document, file, self.problems))
        elif file.name == MANIFEST and "format_version" in document:  # a study's data/ingested
            dataset = load_dataset(self.root / file.parent)
            self.declared += dataset.classes
            self.synthetic |= dataset.synthetic
            for photo in dataset.photos:
                shapes, size = list(map(Shape, photo.boxes)), (photo.width, photo.height)
                self.labels.append(
                    Labels(file, shapes, f"images/{photo.file}", size, sidecar=False)
                )


def _spelling(names: dict[int, str]) -> tuple[tuple[int, str], ...]:
    return tuple((key, folded(name)) for key, name in names.items())
