"""Shares groups out 8:1:1, so that each split gets its share of photos and of every class."""

import numpy as np

SHARES = np.array([0.8, 0.1, 0.1])  # train, val, test
ABSENCE_COST = np.array([4e3, 1e3, 2e3])  # a scarce class goes to train, then test, then val
PHOTO_WEIGHT = 4.0  # against all the classes together
SWAP_CANDIDATES = 48  # per split
ATTEMPTS, MAX_IMPROVEMENTS = 8, 200


def _cost(held: np.ndarray, split: int | slice) -> np.ndarray:
    """How far splits are from their due. `held` is (..., 1 + classes), as shares of the whole."""
    share = SHARES[split]
    gaps = (held - np.expand_dims(share, -1)) ** 2
    imbalance = PHOTO_WEIGHT * gaps[..., 0] + gaps[..., 1:].sum(-1) / max(1, held.shape[-1] - 1)
    absent = (held < 1e-9).sum(-1) + 100 * (held[..., 0] < 1e-9)
    return np.asarray(imbalance / share + ABSENCE_COST[split] * absent)


def _holdings(shares: np.ndarray, splits: np.ndarray) -> np.ndarray:
    return np.stack([shares[splits == split].sum(0) for split in range(3)])


def _improve(
    shares: np.ndarray, splits: np.ndarray, free: np.ndarray, rng: np.random.Generator
) -> bool:
    """Make the best move of one group or swap of two, if any helps."""
    held = _holdings(shares, splits)
    with_nothing = np.vstack([shares, np.zeros(shares.shape[1])])
    offers = []
    for split in range(3):
        movable = rng.permutation(np.flatnonzero(free & (splits == split)))
        wanted = (shares[movable][:, (held < 1e-9).any(0)] > 0).any(1)
        offers.append(np.append(movable[np.argsort(~wanted, kind="stable")][:SWAP_CANDIDATES], -1))

    trades = []
    for a, b in ((0, 1), (0, 2), (1, 2)):
        flow = with_nothing[offers[a]][:, None] - with_nothing[offers[b]]
        change = _cost(held[a] - flow, a) + _cost(held[b] + flow, b)
        i, j = np.unravel_index(change.argmin(), change.shape)
        trades.append((change[i, j] - change[-1, -1], (offers[a][i], b), (offers[b][j], a)))
    gain, *moves = min(trades)
    if gain > -1e-7:
        return False
    for group, split in moves:
        if group >= 0:
            splits[group] = split
    return True


def stratify(counts: np.ndarray, pinned: np.ndarray, seed: int) -> np.ndarray:
    """Each group's split, as 0, 1 or 2.

    `counts` is (groups, 1 + classes): photos, then boxes per class. `pinned` is a group's fixed
    split, or -1.
    """
    counts = counts[:, counts.sum(0) > 0]
    shares, free, rng = counts / counts.sum(0), pinned < 0, np.random.default_rng(seed)
    unavoidable = (3 - (counts > 0).sum(0)).clip(0).sum()
    attempts = []
    for _ in range(ATTEMPTS):
        splits = pinned.copy()
        held = _holdings(shares, splits)
        for group in rng.permutation(np.flatnonzero(free)):
            splits[group] = ((held + shares[group] / 2) @ shares[group] / SHARES).argmin()
            held[splits[group]] += shares[group]
        for _ in range(MAX_IMPROVEMENTS):
            if not _improve(shares, splits, free, rng):
                break
        held = _holdings(shares, splits)
        attempts.append((float(_cost(held, slice(None)).sum()), splits))
        if (held < 1e-9).sum() <= unavoidable and np.abs(held[:, 0] - SHARES).max() < 0.01:
            break
    return min(attempts, key=lambda attempt: attempt[0])[1]
