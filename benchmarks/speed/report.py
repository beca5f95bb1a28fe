"""The rows of a run as Markdown tables and a plot."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

from benchmarks.speed.costs import HIDDEN_SIZE, SIZES
from benchmarks.speed.peers import OURS

DEFAULT_COMMAND = "python -m benchmarks.speed"


def markdown(rows: list[dict], plot_name: str | None) -> str:
    """Return the page for a run's rows, of which the first describes the machine."""
    machine, *rows = rows
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    command = machine.get("command", DEFAULT_COMMAND)
    lines = [
        f"# Speed on {machine['hardware']}",
        "",
        f"`{command}` wrote this page, with {versions}. [Speed](speed.md) gives the method.",
        "Times are medians in milliseconds, with quartiles.",
    ]
    if machine.get("absent"):
        lines.append(f"Peers that were not installed: {', '.join(machine['absent'])}.")
    if plot_name:
        lines += ["", f"![How many times faster than the peer, by shape]({plot_name})"]
    for work, group in _by_work(rows).items():
        lines += ["", f"## {work}", "", *_peer_table(group)]
    others = [line for row in rows if row["check"] != "peers" for line in _other_lines(row)]
    return "\n".join([*lines, "", "## Other measures", "", *_table(["Measure", "Result", "From"], others), ""])


def plot(rows: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure  # optional: a run without it makes no plot

    works = _by_work(rows)
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (work, group) in zip(figure.subplots(1, len(works), sharey=True), works.items(), strict=True):
        peer = _peers(group)[0]
        bars = axes.barh([_shape(row["shape"]) for row in group], [_ratio(row, peer, OURS) for row in group])
        axes.bar_label(bars, fmt="{:.0f}x", padding=2)
        axes.set(title=work, xlabel=f"times faster than {peer}", xmargin=0.15, ylim=(len(group) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("B, T, K")
    figure.savefig(path, dpi=110)


def _by_work(rows: list[dict]) -> dict[str, list[dict]]:
    compared = (row for row in rows if row["check"] == "peers")
    return {work: list(group) for work, group in groupby(compared, lambda row: row["work"])}


def _peers(group: list[dict]) -> list[str]:
    return [name for name in group[0]["timings"] if name != OURS]


def _peer_table(group: list[dict]) -> list[str]:
    peers = _peers(group)
    body = [[_shape(row["shape"]), _time(row, OURS)] for row in group] + [["Geometric mean", ""]]
    for peer in peers:
        ratios = [_ratio(row, peer, OURS) for row in group if peer in row["timings"]]
        cells = [
            [_time(row, peer), f"{_ratio(row, peer, OURS):.1f}x"] if peer in row["timings"] else ["too large", ""]
            for row in group
        ]
        for line, more in zip(body, [*cells, ["", f"**{geometric_mean(ratios):.1f}x**"]], strict=True):
            line += more
    return _table(["B, T, K", OURS, *(title for peer in peers for title in (peer, "Faster by"))], body)


def _other_lines(row: dict) -> Iterator[list[str]]:
    def time(measure: str, name: str, base: str) -> list[str]:
        return [measure, f"{_ratio(row, name, base):.2f}x", f"{_time(row, name)} against {_time(row, base)}"]

    def memory(measure: str, name: str, base: str) -> list[str]:
        size, base_size = row["megabytes"][name], row["megabytes"][base]
        return [measure, f"{size / base_size:.2f}x", f"{size:.1f} against {base_size:.1f} MB"]

    match row["check"]:
        case "threads":
            yield time(f"{row['work']}: one thread against two", "1", "2")
        case "scaling":
            for grown in ("length", "batch"):
                yield time(f"{row['work']}: time at ten times the {grown} of {SIZES['base']}", grown, "base")
                yield memory("Its peak memory", grown, "base")
        case "legal pairs":
            yield time(
                f"Full-rank head, K = 45, {HIDDEN_SIZE} inputs: time on all pairs against legal ones", "all", "legal"
            )
            yield memory("Its peak memory", "all", "legal")
        case "first call":
            yield ["First loss, gradient and decoding of a process, with cached kernels", f"{row['seconds']:.2f} s", ""]
        case "compiling":
            yield [f"Compiling, with no cache: {row['work']}", f"{row['seconds']:.1f} s", ""]
        case "cost":
            yield time(row["work"], "measured", "base")
        case "window step":
            yield time("Ten training steps of the window model: low-rank against softmax", "low-rank", "softmax")
        case "bert step":
            for head in ("low-rank", "full-rank"):
                rows, tokens, _ = row["shape"]
                yield time(
                    f"A training step of bert-base, {rows} x {tokens} tokens: {head} against stock", head, "stock"
                )


def _ratio(row: dict, name: str, base: str) -> float:
    return row["timings"][name][0] / row["timings"][base][0]


def _time(row: dict, name: str) -> str:
    digits = 3 if row["timings"][name][0] < 1 else 2 if row["timings"][name][0] < 10 else 0
    return "{} ({} to {})".format(*(f"{value:,.{digits}f}" for value in row["timings"][name]))


def _shape(shape: list[int]) -> str:
    return ", ".join(map(str, shape))


def _table(header: list[str], body: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body]]
