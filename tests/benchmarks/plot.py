"""Draws the first table of docs/performance.md as docs/performance.svg."""

import re
from pathlib import Path

from matplotlib import pyplot

PAGE = Path(__file__).resolve().parents[2] / "docs/performance.md"
SECONDS_PER_UNIT = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3}


def read_table() -> dict[str, list[tuple[str, str, float]]]:
    """Returns each row's library names, times as text, and times in seconds."""
    table = next(part for part in PAGE.read_text().split("\n\n") if part.startswith("|"))
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    return {
        work: [
            (name or column, f"{number} {unit}", float(number) * SECONDS_PER_UNIT[unit])
            for column, cell in zip(header[1:], cells, strict=True)
            for name, number, unit in re.findall(r"(?:([A-Za-z]+) )?([\d.]+) (ns|µs|ms)", cell)
        ]
        for work, *cells in rows
    }


def draw_table() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "runhook", "font.size": 9})
    figure, grid = pyplot.subplots(3, 3, figsize=(11, 5), layout="constrained")
    for axes, (work, results) in zip(grid.flat, read_table().items(), strict=True):
        names, labels, seconds = zip(*results, strict=True)
        colors = ["#e8710a" if name == "runhook" else "#9aa0a6" for name in names]
        axes.bar_label(axes.barh(names, seconds, color=colors), labels, padding=3)
        axes.set(xlim=(0, 1.25 * max(seconds)), ylim=(3.6, -0.6), xticks=[])
        axes.set_title(work, loc="left", fontsize=9, fontweight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})


if __name__ == "__main__":
    draw_table()
