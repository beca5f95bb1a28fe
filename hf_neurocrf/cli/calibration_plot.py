"""A picture of a model's calibration."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.files.streams import check_new_file, whole_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

    from hf_neurocrf.tags.calibration import Calibration

_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_file(path: Path) -> None:
    """Raise unless a picture can be drawn, and saved as this new file."""
    if path.suffix.lower() not in _SUFFIXES:
        raise NeuroCRFError(f"the name of --plot {path} must end in one of {', '.join(_SUFFIXES)}")
    if not find_spec("matplotlib"):
        raise NeuroCRFError("--plot needs matplotlib: install this package with its `experiments` extra")
    check_new_file(path)


def plot_calibration(calibration: "Calibration", path: Path) -> None:
    """Save a reliability diagram, and beside it precision against recall as the threshold rises."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    reliability, curve = figure.subplots(1, 2)
    reliability.plot([0, 1], [0, 1], "--", color="grey")
    plotted = {
        reliability: [(each.score, each.precision, f"{each.spans:,}") for each in calibration.bins],
        curve: [(each.recall, each.precision, f"{each.threshold:g}") for each in calibration.cutoffs],
    }
    for axes, points in plotted.items():
        axes.plot([x for x, _, _ in points], [y for _, y, _ in points], "o-")
        axes.grid(alpha=0.3)
    reliability.set(title="Reliability, with the spans in each bin", xlabel="Mean score", ylabel="Share right")
    curve.set(title="Precision against recall, at each threshold", xlabel="Recall", ylabel="Precision")
    figure.draw_without_rendering()  # which settles where each point falls
    for axes, points in plotted.items():
        _label_points(axes, points)
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=100)


def _label_points(axes: "Axes", points: list[tuple[float, float, str]]) -> None:
    """Write each point's note beside it, unless the note would cover an earlier one."""
    taken: list[Bbox] = []
    for x, y, note in points:
        label = axes.annotate(note, (x, y), (5, 5), textcoords="offset points", fontsize="small")
        if (box := label.get_window_extent()).count_overlaps(taken):
            label.remove()
        else:
            taken.append(box)
