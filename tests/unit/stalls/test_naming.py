"""Who is named, given where each rank is. Without direct evidence, it must be nobody."""

import pytest

from sidecar.messages.waiter import Error, Frame, Process, Watched
from sidecar.stalls import looks, naming
from sidecar.stalls.wording import Wording


def at(function, *collectives, **facts):
    stack = (Frame(function, "train.py", 4), Frame("<module>", "train.py", 90))
    is_waiting = any(call is not None for _, _, call in collectives)
    return {"stack": stack, "collectives": collectives, "is_waiting": is_waiting, **facts}


WORKERS = {
    "w": at("step", ("0", 8, "all_reduce of 3 float values")),
    "l": at("log_loss", ("0", 8, "all_reduce of 3 float values")),  # as under NCCL
    "z": at("step", ("0", 8, "all_reduce of 5 float values")),
    "b": at("step", ("0", 8, "barrier")),
    "c": at("step", ("0", 8, "broadcast")),
    "n": at("step", ("0", 9, "all_reduce")),  # It is past the broadcast.
    "t": at("step", ("tensor", 3, "all_gather")),
    "u": at("step", ("0", 8, "all_reduce"), ("tensor", 2, None)),
    "v": at("step", ("0", 7, None), ("tensor", 3, "all_gather")),
    "y": at("step", ("0", 8, "all_reduce"), ("tensor", 3, None)),  # Its all_gather has ended.
    "i": at("read", ("0", 7, None), ("tensor", 2, None), is_idle=True),
    "e": at("evaluate", ("0", 7, None)),
    "a": at("save", ("0", 8, None), is_idle=True),  # It has entered all that the others have.
    "r": at("read"),
    "s": at("sync"),
    "T": {"states": "TTT"},
    "D": {"states": "DDD"},
    "?": {},
    "x": {"ended_at": 1.0, "has_said_goodbye": True},
    "F": at("close", error=Error("handling", "KeyError", 1.0, Frame("step", "train.py", 9))),
}


def find(pods, finished=(), cuts=(), world=None):
    """Each letter is a worker, and a space parts the pods. A pod with no answer is a dash."""
    pods, seen, number = pods.split(), {}, 0
    for rank, letters in enumerate(pods):
        processes = []
        for letter in letters.strip("-"):
            joined = number, world or len("".join(pods))
            processes.append(Process(number + 1, "worker", joined=joined, **WORKERS[letter]))
            number += 1
        if processes:
            dead = tuple(f"10.0.0.{to}" for start, to in cuts if start == rank)
            watched = Watched(question=1, processes=tuple(processes), dead=dead)
            seen[rank] = looks.watch(watched, ",".join(f"10.0.0.{n}" for n in range(9)), 0).look
    return Wording(naming.find(seen, finished, len(pods)), seen, {})


@pytest.mark.parametrize(
    ("pods", "named", "words"),
    [
        ("w i w w", [1], "rank 1 is idle in read (train.py:4), and 3 ranks are in all_reduce"),
        ("w e", [1], "rank 1 is in evaluate (train.py:4), and rank 0 is in all_reduce"),
        ("l w i", [2], "rank 2 is idle in read (train.py:4), and 2 ranks are in all_reduce"),
        ("i i w w", [0, 1], "ranks 0-1 are idle in read (train.py:4), and 2 ranks are in all_"),
        ("w w t i", [3], "rank 3 is idle in read (train.py:4), and 2 ranks are in all_reduce"),
        ("ww " + "lw" * 11 + "iw", [1], "worker 24 of rank 1 is idle in read (train.py:4), and"),
        ("w w b", [2], "the collectives do not match: 2 ranks are in all_reduce of 3 float val"),
        ("ww wb", [1], "the collectives do not match: 3 workers are in all_reduce of 3 float v"),
        ("u v u", [1], "the collectives do not match: 2 ranks are in all_reduce in group 0, and"),
        ("c n b", [2], "the collectives do not match: "),
        ("z w w", [0], "the collectives do not match: 2 ranks are in all_reduce of 3 float val"),
        ("? ? T ?", [2], "rank 2 is stopped"),
        ("w D w w", [1], "rank 1 is blocked in the kernel, and 3 ranks are in all_reduce"),
        ("w F w", [1], "rank 1 failed with KeyError in step (train.py:9), and 2 ranks are in"),
        ("ww xw", [1], "worker 2 of rank 1 has left the training, and rank 0 is in all_reduce"),
    ],
)
def test_direct_evidence_names_a_rank(pods, named, words):
    stall = find(pods).stall(0, "")

    assert list(stall.ranks) == named
    assert stall.what.startswith(words)


@pytest.mark.parametrize(
    ("pods", "words"),
    [
        ("l w w", "3 ranks are in all_reduce"),
        ("r r r", "3 ranks are in read (train.py:4)"),
        ("s r s", "2 ranks are in sync (train.py:4), and only rank 1 is in read (train.py:4)"),
        ("w a w", "2 ranks are in all_reduce, and only rank 1 is idle in save (train.py:4)"),
        (
            "sr ss",
            "3 workers are in sync (train.py:4), "
            "and only worker 1 of rank 0 is in read (train.py:4)",
        ),
        ("w ? w", "2 ranks are in all_reduce, and only rank 1 gives no stack"),
        ("s r", "rank 0 is in sync (train.py:4), and rank 1 is in read (train.py:4)"),
        ("T T T w", "3 ranks are stopped, and rank 3 is in all_reduce"),
        ("w i i i", "ranks 1-3 are idle in read (train.py:4), and rank 0 is in all_reduce"),
        ("s r s -", "2 ranks are in sync (train.py:4), and rank 1 is in read (train.py:4)"),
        (
            "w b",
            "the collectives do not match: rank 0 is in all_reduce of 3 float values, "
            "and rank 1 is in barrier",
        ),
    ],
)
def test_anything_else_is_only_stated(pods, words):
    stall = find(pods).stall(0, "")

    assert (stall.ranks, stall.what) == ((), words)


def test_the_counters_of_separate_worlds_are_not_compared():
    assert find("w w i i", world=2).stall(0, "").ranks == ()


@pytest.mark.parametrize(
    ("pods", "is_stall", "words"),
    [
        ("w i w", True, "2 ranks have waited 5m in all_reduce for rank 1, which is idle in read"),
        ("w e", False, "rank 0 has waited 5m in all_reduce for rank 1, which is in evaluate"),
        ("ww wi", True, "rank 0 has waited 5m in all_reduce for rank 1, whose worker 3 is idle"),
        ("l w w", False, "3 ranks have waited 5m in all_reduce, and no rank is behind"),
        ("y v y", False, "3 ranks have waited 5m in all_reduce, and only ranks that wait themsel"),
        ("u v", True, "2 ranks have waited 5m; the collectives do not match: rank 1 is in all_"),
        ("w b w", True, "3 ranks have waited 5m; the collectives do not match: 2 ranks are in"),
    ],
)
def test_a_wait_is_a_stall_only_if_nothing_will_end_it(pods, is_stall, words):
    found = find(pods)

    assert found.found.is_lasting == is_stall
    assert found.waiting(0, range(len(pods.split()))).text(300).startswith(words)


def test_a_rank_that_left_early_is_named_but_not_the_many_that_finished_first():
    assert find("w - w w", finished=[1]).stall(0, "").ranks == (1,)
    assert find("s - - -", finished=[1, 2, 3]).stall(0, "").ranks == ()


def test_a_cut_link_names_its_ends_or_the_rank_that_all_cut_links_share():
    one = find("w w w w", cuts=[(0, 1)]).stall(0, "")

    assert one.what == "the link between rank 0 and rank 1 is cut"
    assert find("w w w -", cuts=[(0, 3), (2, 3)]).stall(0, "").ranks == (3,)
    assert find("w w w w", cuts=[(0, 1), (2, 3)]).stall(0, "").ranks == ()
