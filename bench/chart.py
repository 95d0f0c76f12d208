"""Draws the accuracy suite's results: one panel for each model, with its score against speed."""

import json
import math
from pathlib import Path
from typing import Any

# Each tool's label, marker and colour. The markers tell them apart without the colours.
STYLES = {
    "float": ("Float model", "+", "#000000"),
    "ort-static": ("ONNX Runtime, static", "s", "#e69f00"),
    "ort-dynamic": ("ONNX Runtime, dynamic", "D", "#cc79a7"),
    "nncf": ("NNCF", "^", "#009e73"),
    "onnxq": ("onnxq", "o", "#0060c0"),
}
COLUMNS = 4


def _draw_panel(axes: Any, rows: list[dict[str, Any]]) -> None:
    axes.axvline(1, color="#cccccc", zorder=0)
    for row in rows:
        label, marker, colour = STYLES[row["tool"]]
        speed = row["speed_over_float"] or 1
        axes.scatter(speed, row["score"], s=55, marker=marker, color=colour, label=label, alpha=0.9)
    axes.set_title(f"{rows[0]['model']}: {rows[0]['metric']}", fontsize=10)
    axes.margins(0.15)
    axes.set_xlim(left=0)
    axes.locator_params(nbins=4)
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    by_model: dict[str, list[dict[str, Any]]] = {}
    for row in json.loads(results.read_text())["rows"]:
        if row["tool"] in STYLES and row["model"] != "example":
            by_model.setdefault(row["model"], []).append(row)
    if not by_model:
        return
    lines = math.ceil(len(by_model) / COLUMNS)
    figure = Figure((11, 0.8 + 2.1 * lines), layout="constrained")
    legend: dict[str, Any] = {}
    for index, rows in enumerate(by_model.values()):
        axes = figure.add_subplot(lines, COLUMNS, index + 1)
        _draw_panel(axes, rows)
        legend |= {
            label: mark for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=5, frameon=False)
    figure.supxlabel("Speed over the float model. Higher and further right is better.", fontsize=11)
    figure.savefig(picture, dpi=100)
