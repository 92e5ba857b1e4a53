"""Who is named, given where each rank is. When in doubt, it must be nobody."""

import pytest

from sidecar.messages.stalls import Activity, Look, Worker
from sidecar.stalls import naming


def busy(function):
    place = f"{function} (train.py:{len(function)})"
    return Worker(Activity.BUSY, place, (place, f"<module> (train.py:{90 + len(function)})"))


WORKERS = {
    "w": Worker(Activity.WAITING, "all_reduce", ("all_reduce (c10d.py:1)",)),
    "b": Worker(Activity.WAITING, "barrier", ("barrier (c10d.py:2)",)),
    "x": Worker(Activity.EXCHANGING, "recv", ("recv (c10d.py:3)",)),
    "r": busy("read"),
    "s": busy("save_model"),
    "T": Worker(Activity.STOPPED),
    "D": Worker(Activity.BLOCKED),
    "?": Worker(Activity.UNKNOWN),
}


def find(ranks, finished=(), cuts=()):
    """Each letter is a rank's worker. A rank that gave no answer is a dash."""
    looks = {
        rank: Look(1, (WORKERS[letter],), tuple(to for start, to in cuts if start == rank))
        for rank, letter in enumerate(ranks)
        if letter != "-"
    }
    return naming.find(looks, finished, len(ranks), {})


@pytest.mark.parametrize(
    ("ranks", "named", "words"),
    [
        ("wrww", [1], "rank 1 is in read (train.py:4), and 3 ranks are in all_reduce"),
        ("wr", [1], "rank 1 is in read (train.py:4), and rank 0 is in all_reduce"),
        ("wwbw", [2], "rank 2 is in barrier, and 3 ranks are in all_reduce"),
        ("rrww", [0, 1], "ranks 0-1 are in read (train.py:4), and 2 ranks are in all_reduce"),
        ("??T?", [2], "rank 2 is stopped"),
        ("wDww", [1], "rank 1 is blocked in the kernel, and 3 ranks are in all_reduce"),
    ],
)
def test_the_rank_that_differs_is_named_and_its_stack_comes_first(ranks, named, words):
    stall = find(ranks)

    assert (list(stall.ranks), stall.what) == (named, words)
    assert [group.odd for group in stall.groups] == [True, False]


@pytest.mark.parametrize(
    "ranks",
    ["wwww", "rrrr", "wwbb", "wb", "wrsw", "rrrw", "TTTw", "xxww", "w?ww", "wrw-"],
    ids=[
        "all wait",
        "all are busy",
        "an even split",
        "one against one",
        "two differ in two ways",
        "most ranks are busy",
        "most ranks are stopped",
        "pipeline stages",
        "a rank gives no stack",
        "a rank does not answer",
    ],
)
def test_doubtful_evidence_names_nobody(ranks):
    stall = find(ranks)

    assert stall.ranks == ()
    assert stall.what.endswith("no rank can be named")


def test_a_rank_that_left_early_is_named_but_not_the_many_that_finished_first():
    assert find("w-ww", finished=[1]).ranks == (1,)
    assert find("s---", finished=[1, 2, 3]).ranks == ()


def test_a_cut_link_names_its_ends_or_the_rank_that_all_cut_links_share():
    assert find("wwww", cuts=[(0, 1)]).what == "the link between rank 0 and rank 1 is cut"
    assert find("www-", cuts=[(0, 3), (2, 3)]).ranks == (3,)
    assert find("wwww", cuts=[(0, 1), (2, 3)]).ranks == ()
