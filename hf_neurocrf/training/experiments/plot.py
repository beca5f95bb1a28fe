"""Precision against recall, a point for each run, as in Rondeau and Su's Figure 1."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from hf_neurocrf.messages import printable
from hf_neurocrf.training.experiments.log import Run


def plot_precision_and_recall(named: Mapping[str, Sequence[Run]], path: Path) -> None:
    """Save a picture with a point for each run, given each configuration's runs by its name."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "axes.formatter.useoffset": False}):  # names are plain text
        figure = Figure(figsize=(5.5, 5), layout="constrained")
        axes = figure.subplots()
        points = [
            axes.scatter([100 * (r.recall or 0) for r in runs], [100 * (r.precision or 0) for r in runs], marker=mark)
            for runs, mark in zip(named.values(), cycle("o^sDvPX"), strict=False)
        ]
        plain = any(run.f1 is None for runs in named.values() for run in runs)
        unit = "% (mean over labels)" if plain else "%"
        axes.set(xlabel=f"Recall, {unit}", ylabel=f"Precision, {unit}")
        axes.grid(alpha=0.3)
        axes.legend(points, [printable(name)[:60] for name in named])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a character that the font lacks is drawn as a box
            figure.savefig(path, dpi=100)
