"""Short, harmless text for logs, labels and summaries."""

from collections.abc import Collection, Iterable, Mapping


def plain(text: str, limit: int = 200) -> str:
    """Someone else's text as one bounded line, with control characters spelled out."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 3] + "..."


def shorten(text: str, limit: int) -> str:
    """As `plain`, but cut in the middle, since a path or a command ends in what matters."""
    text = plain(text, 1 << 16)
    if len(text) <= limit:
        return text
    head = (limit - 3) // 2
    return f"{text[:head]}...{text[head + 3 - limit :]}"


def ranges(ranks: Iterable[int], most: int = 4) -> str:
    """`1,3-399`; past `most` runs, the rest is counted."""
    runs: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    shown = ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs[:most])
    rest = sum(b - a + 1 for a, b in runs[most:])
    return f"{shown} and {rest} more" if rest else shown


def who(ranks: Collection[int], most: int = 4) -> str:
    """`rank 5`, `ranks 1,3-399`."""
    return f"rank{'s' if len(set(ranks)) > 1 else ''} {ranges(ranks, most)}"


def name(ranks: Collection[int], address: str = "", node: str = "") -> str:
    """`rank 5 (10.0.3.7) on node gpu-7`."""
    at = f" ({address})" if address and len(ranks) == 1 else ""
    return who(ranks) + at + (f" on node {plain(node, 63)}" if node else "")


def shared_node(ranks: Collection[int], nodes: Mapping[int, str]) -> str:
    """The node that all these ranks are on, if there is one."""
    theirs = {nodes.get(rank, "") for rank in ranks}
    return theirs.pop() if len(theirs) == 1 else ""


def subject(ranks: Collection[int], nodes: Mapping[int, str]) -> str:
    return name(ranks, node=shared_node(ranks, nodes))


def ranks_in(bits: str) -> list[int]:
    """The ranks in a hexadecimal number whose bit r stands for rank r."""
    return [rank for rank, bit in enumerate(reversed(f"{int(bits, 16):b}")) if bit == "1"]


def duration(seconds: float) -> str:
    """`40s`, `6m`, `2h05m`."""
    whole = max(0, int(seconds))
    if whole < 120:
        return f"{whole}s"
    if whole < 7200:
        return f"{whole // 60}m"
    return f"{whole // 3600}h{whole % 3600 // 60:02}m"


def precise(seconds: float) -> str:
    """`12.5s`; from two minutes on, as `duration`."""
    return f"{seconds:.1f}s" if seconds < 120 else duration(seconds)
