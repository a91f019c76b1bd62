"""From links between photos to groups that a split keeps whole."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from railfast.data.splitting.kinship import CHAINING, Link

LONG_SHARE = 0.1  # of all photos; a smaller group never stands in the way of a split
LONG_HOPS = 6  # copies of one photo are a link or two apart; the ends of a capture, many
STRETCH_SHARE = 0.05


def _graph(count: int, pairs: Iterable[tuple[int, int]]) -> coo_array:
    ends = np.array(list(pairs), np.int32).reshape(-1, 2)
    return coo_array((np.ones(len(ends)), tuple(ends.T)), (count, count))


def connected_groups(count: int, links: Iterable[Link]) -> np.ndarray:
    """Each photo's group number."""
    graph = _graph(count, (link[:2] for link in links))
    return np.asarray(connected_components(graph, directed=False)[1])


def members_of(groups: np.ndarray) -> list[list[int]]:
    members = defaultdict(list)
    for index, group in enumerate(groups.tolist()):
        members[group].append(index)
    return [members[group] for group in sorted(members)]


def cut_long_captures(links: Sequence[Link], earlier: Sequence[str | None]) -> np.ndarray:
    """Groups, with each long chain of frames cut into consecutive stretches.

    `earlier` is each photo's previous split, if any. A stretch also ends where that changes.
    """
    count = len(earlier)
    groups = connected_groups(count, links)
    units = connected_groups(count, (link for link in links if link.reason not in CHAINING))
    unit_members = members_of(units)
    pairs = {(units[link.first], units[link.second]) for link in links}
    graph = _graph(len(unit_members), pairs).tocsr()

    def hops_from(unit: int) -> np.ndarray:
        return np.asarray(dijkstra(graph, directed=False, indices=unit, unweighted=True))

    for members in members_of(groups):
        if len(members) <= LONG_SHARE * count:
            continue
        chain = np.unique(units[members])
        hops = hops_from(chain[hops_from(chain[-1])[chain].argmax()])[chain]
        if hops.max() < LONG_HOPS:
            continue
        stretch, size, split = groups.max() + 1, 0, None
        for unit in chain[hops.argsort(kind="stable")]:
            photos = unit_members[unit]
            pinned = next(filter(None, (earlier[photo] for photo in photos)), None)
            if size >= STRETCH_SHARE * count or (pinned and split and pinned != split):
                stretch, size, split = stretch + 1, 0, None
            groups[photos], size, split = stretch, size + len(photos), split or pinned
    return np.unique(groups, return_inverse=True)[1]
