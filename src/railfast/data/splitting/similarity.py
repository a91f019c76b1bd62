"""Finds photos that show the same pixels: mirrored, turned, cropped, rescaled or relit.

SIFT features in one approximate index propose a few candidates per photo, so the cost grows with
the number of photos and not of pairs. Fasteners all look alike, so matching features prove
nothing; a pair counts only if, once aligned, the fine texture agrees across the overlap.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import cv2
import numpy as np
from safetensors.numpy import load, save
from threadpoolctl import threadpool_limits

from railfast.parallel import map_threads
from railfast.storage import digest

FEATURES, INDEXED_FEATURES = 400, 120
NEIGHBOURS, SEARCH_EFFORT = 5, 32
MAX_DISTANCE = 170  # between descriptors, which have a length of 512
MIN_VOTES, CANDIDATES = 3, 6
MIN_INLIERS = 6
BLOCK = 24  # pixels
MIN_OVERLAP = 0.33  # of the photo that shows less; a narrower strip can be sleeper and rail alone
MIN_AGREEMENT, AGREEING_SHARE = 0.5, 0.75  # a block's correlation, and the blocks that reach it

# Mirroring a patch reverses its descriptor's rows and the direction of its angle bins.
_MIRROR = np.arange(128).reshape(4, 4, 8)[::-1][..., -np.arange(8)].ravel()


class Signature(NamedTuple):
    jpeg: np.ndarray  # a grey thumbnail, compressed to spare memory
    points: np.ndarray  # (N, 2), the most salient first
    descriptors: np.ndarray  # (N, 128)


def _signature(thumbnail: np.ndarray) -> Signature:
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY)
    grey = cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX)
    sift = cv2.SIFT.create(contrastThreshold=0.01, enable_precise_upscale=True)
    # SIFT doubles its input first; the finest features would not survive editing anyway.
    reduced = cv2.resize(grey, None, fx=0.625, fy=0.625, interpolation=cv2.INTER_AREA)
    keypoints, descriptors = sift.detectAndCompute(reduced, None)
    jpeg = cv2.imencode(".jpg", grey, (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
    if not keypoints:
        return Signature(jpeg, np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8))
    best = np.argsort([-point.response * point.size for point in keypoints], kind="stable")
    points = (np.asarray(cv2.KeyPoint.convert(keypoints)) + 0.5) / 0.625 - 0.5
    # RootSIFT (Arandjelović and Zisserman, 2012)
    rooted = 512 * np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1))
    best = best[:FEATURES]
    return Signature(jpeg, points[best], rooted[best].clip(0, 255).astype(np.uint8))


def _alignment(a: Signature, b: Signature, mirrored: bool) -> np.ndarray | None:
    """The affine map from `a` onto `b`, if enough features agree on a plausible one."""
    ours = (a.descriptors[:, _MIRROR] if mirrored else a.descriptors).astype(np.float32)
    if min(len(ours), len(b.descriptors)) < MIN_INLIERS:
        return None
    theirs, rows = b.descriptors.astype(np.float32), np.arange(len(ours))
    squared = ours @ (-2 * theirs.T) + (theirs**2).sum(1) + (ours**2).sum(1, keepdims=True)
    nearest = squared.argmin(1)
    closest, squared[rows, nearest] = squared[rows, nearest], np.inf
    distinct = closest < 0.8**2 * squared.min(1)
    if distinct.sum() < MIN_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffine2D(
        a.points[distinct], b.points[nearest[distinct]], maxIters=500
    )
    if matrix is None or inliers.sum() < MIN_INLIERS or not np.isfinite(matrix).all():
        return None
    longest, shortest = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return matrix if shortest > 0.2 and longest < min(5, 2.5 * shortest) else None


def _texture(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey, (0, 0), 1.0) - cv2.GaussianBlur(grey, (0, 0), 3.0)


def _textures_agree(a: Signature, b: Signature, a_to_b: np.ndarray) -> bool:
    # Compare in the frame of the photo that has less detail.
    zoom = abs(np.linalg.det(a_to_b[:, :2]))
    if zoom > 1:
        a, b, a_to_b, zoom = b, a, cv2.invertAffineTransform(a_to_b), 1 / zoom
    fine, coarse = (
        np.asarray(cv2.imdecode(s.jpeg, cv2.IMREAD_GRAYSCALE), np.float32) for s in (a, b)
    )
    size = coarse.shape[::-1]
    warped = cv2.warpAffine(fine, a_to_b, size, borderMode=cv2.BORDER_REFLECT)
    covered = cv2.warpAffine(np.ones_like(fine), a_to_b, size)

    def block_means(values: np.ndarray) -> np.ndarray:
        blocks = [max(1, side // BLOCK) for side in size]
        return cv2.resize(values, blocks, interpolation=cv2.INTER_AREA)

    ours, theirs = _texture(warped), _texture(coarse)
    inside = block_means(covered) > 0.9
    if inside.mean() * coarse.size < MIN_OVERLAP * min(coarse.size, zoom * fine.size):
        return False
    # Blank blocks, such as padding and glare, speak neither for nor against.
    energies = [block_means(texture**2)[inside] for texture in (ours, theirs)]
    textured = np.all([energy > 0.03 * np.percentile(energy, 75) + 0.01 for energy in energies], 0)
    correlation = block_means(ours * theirs)[inside] / np.sqrt(energies[0] * energies[1] + 1e-6)
    agreeing = correlation[textured] > MIN_AGREEMENT
    return bool(len(agreeing) >= 4 and agreeing.mean() >= AGREEING_SHARE)


def _candidates(indexed: Sequence[np.ndarray]) -> list[tuple[int, int, bool]]:
    """Pairs worth checking, and whether one would be the mirror image of the other."""
    counts = [len(block) for block in indexed]
    if sum(counts) < NEIGHBOURS:
        return []
    owners = np.repeat(np.arange(len(indexed)), counts)
    cv2.setRNGSeed(0)  # the trees are randomised
    with TemporaryFile() as file:  # the index makes its own copy
        table = np.memmap(file, np.float32, "w+", shape=(len(owners), len(_MIRROR)))
        index = cv2.flann.Index(np.concatenate(indexed, out=table), {"algorithm": 1, "trees": 4})

    def propose(photo: int) -> list[tuple[int, int, bool]]:
        votes: Counter[tuple[int, bool]] = Counter()
        own = indexed[photo].astype(np.float32)
        for mirrored in (False, True) if len(own) else ():
            query = np.ascontiguousarray(own[:, _MIRROR]) if mirrored else own
            found, squared = index.knnSearch(query, NEIGHBOURS, params={"checks": SEARCH_EFFORT})
            others = owners[found.astype(int)]
            rows, columns = np.nonzero((squared < MAX_DISTANCE**2) & (others != photo))
            ballots = set(zip(rows.tolist(), others[rows, columns].tolist(), strict=True))
            votes.update((other, mirrored) for _, other in sorted(ballots))
        return [
            (min(photo, other), max(photo, other), mirrored)
            for (other, mirrored), count in votes.most_common(CANDIDATES)
            if count >= MIN_VOTES
        ]

    return sorted({pair for pairs in map_threads(propose, range(len(indexed))) for pair in pairs})


class Signatures:
    """Those of many photos, by any name. They wait on disk, to spare memory."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="railfast-")

    def close(self) -> None:
        self._folder.cleanup()

    def _file(self, name: str) -> Path:
        return Path(self._folder.name, digest(name))

    def add(self, name: str, thumbnail: np.ndarray) -> None:
        self._file(name).write_bytes(save(_signature(thumbnail)._asdict()))

    def _of(self, name: str) -> Signature:
        return Signature(**load(self._file(name).read_bytes()))

    def similar_pairs(self, names: Sequence[str]) -> list[tuple[int, int]]:
        """As positions in `names`."""

        def confirmed(candidate: tuple[int, int, bool]) -> bool:
            a, b = (self._of(names[position]) for position in candidate[:2])
            matrix = _alignment(a, b, candidate[2])
            return matrix is not None and _textures_agree(a, b, matrix)

        candidates = _candidates([self._of(n).descriptors[:INDEXED_FEATURES].copy() for n in names])
        with threadpool_limits(1):
            verdicts = list(map_threads(confirmed, candidates))
        return sorted({pair[:2] for pair, same in zip(candidates, verdicts, strict=True) if same})
