"""The summary as a picture: a panel a score, a line a setting."""

import io

from matplotlib.figure import Figure

from pipeline.runs.score_names import SCORE_NAMES
from pipeline.workflows.sweep.summary import Summary

ORDINARY, RECOMMENDED, UNTRAINED = "#2a6fb0", "#d9730d", "#777777"


def plot(summary: Summary) -> bytes:
    rows, names = summary.rows, summary.shown or [summary.criterion]
    figure = Figure((2.5 + 2.6 * len(names), 1.6 + 0.32 * len(rows)), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names):
        scale = 1 if name == "effective_rank" else 100
        for position, row in enumerate(rows):
            if (mean := row.mean(name)) is None:
                continue
            colour = RECOMMENDED if row is summary.recommended else ORDINARY
            panel.errorbar(
                scale * mean, position, xerr=scale * (row.spread(name) or 0), fmt="o", color=colour
            )
            if (untrained := row.mean(name, "untrained")) is not None:
                panel.plot(scale * untrained, position, "x", color=UNTRAINED)
        panel.set_title(f"{SCORE_NAMES[name]}\n{name}", fontsize=9)
        panel.grid(alpha=0.25)
    panels[0].set_yticks(range(len(rows)), [row.title for row in rows], parse_math=False)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.supxlabel(
        "Mean and standard deviation over seeds. Orange: recommended without labels. Cross: untrained.",
        fontsize=9,
    )
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
