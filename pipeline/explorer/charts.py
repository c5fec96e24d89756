"""The metrics of `metrics.json`, laid out for the report."""

from typing import Any

import numpy as np

from pipeline.runs.score_names import CURVE, ERRORS, MEANINGS, SCORE_NAMES, SCORED, format_score

CURVES = {
    "loss": ("Loss", "What training lowers. It should fall, and then level off."),
    "nmi": ("NMI with the epoch before", "How far the groups stayed the same. It nears 1 as they settle."),
    "ami": ("AMI with the epoch before", "The same, corrected for agreement by chance."),
    "round_trips": (
        "Points that return from a partner",
        "Matches that lead back to their start. It should rise.",
    ),
    "entropy": ("Entropy of cluster sizes", "1 if all are of one size; near 0 if one holds every shape."),
    "repaired": ("Clusters repaired", "Empty clusters that were filled again. A few do no harm."),
    "effective_rank": (
        "Effective rank, as clustered",
        "Directions in use. Only a fall to nearly 1 is a fault.",
    ),
    "shapes_per_second": ("Shapes a second", "The speed of training."),
    "seconds": ("Seconds an epoch", "An epoch is one round of clustering and training."),
}
WIDTH, HEIGHT = 200, 86
MAX_POINTS = 1000


def score_rows(scores: dict[str, dict[str, float]]) -> list[dict[str, Any]]:
    rows = []
    for name, title in SCORE_NAMES.items():
        if name not in scores:
            continue
        shown = {which: format_score(name, scores[name][which]) for which in SCORED if which in scores[name]}
        values = np.array([float(shown[which]) for which in ("trained", "untrained") if which in shown])
        full = max(values.max(), 1) if name in ("effective_rank", *ERRORS) else 100
        change = values[0] - values[-1]
        # Training narrows the effective rank as it forms groups, so a change in it is no gain and no loss.
        gain = 0 if name == "effective_rank" else -change if name in ERRORS else change
        row = {"title": title, "meaning": MEANINGS[name], "change": change, "gain": gain}
        rows.append(row | shown | {"bars": (100 * values / full).clip(0).round(1)})
    return rows


def error_curves(scores: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Charts the share of matches within each geodesic error, after refinement and before."""
    if not (shares := scores.get(CURVE)):
        return []
    along = (WIDTH * np.array(shares["error"]) / shares["error"][-1]).round(1).tolist()

    def line(name: str) -> list[tuple[float, float]]:
        return list(zip(along, (HEIGHT * (1 - np.array(shares[name]))).round(1).tolist()))

    return [
        {
            "title": title,
            "meaning": "",
            "last": format_score("match_error", scores["match_error"][name]),
            "points": line(name),
            "dashed": line(f"{name}_unrefined"),
            "ticks": [(HEIGHT * (1 - share), f"{share:.0%}") for share in (0, 0.5, 1)],
            "end": f"error {100 * shares['error'][-1]:g}",
        }
        for name, title in SCORED.items()
        if name in shares
    ]


def curves(epochs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    timed = [
        epoch | {"seconds": sum(value for key, value in epoch.items() if key.startswith("seconds_"))}
        for epoch in epochs
    ]
    columns = {key: np.array([epoch.get(key) for epoch in timed], float) for key in CURVES}
    return [_curve(*CURVES[key], values) for key, values in columns.items() if np.isfinite(values).any()]


def _curve(title: str, meaning: str, values: np.ndarray) -> dict[str, Any]:
    known = np.flatnonzero(np.isfinite(values))
    known = known[::-1][:: len(known) // MAX_POINTS + 1][::-1]
    low, high = values[known].min(), values[known].max()
    # At least a tenth of the values' size, so that a steady figure looks steady.
    span = max(high - low, abs(high) / 10) or 1
    step = 10 ** np.floor(np.log10(span / 2.5))
    step *= next(factor for factor in (1, 2, 5, 10) if factor * step >= span / 2.5)
    top = np.ceil((high or span) / step)
    bottom = min(np.floor(low / step), max(top - np.ceil(span / step), 0), top - 1)
    ticks = step * np.arange(bottom, top + 1)

    def height(of: np.ndarray) -> list[float]:
        return (HEIGHT * (ticks[-1] - of) / (ticks[-1] - ticks[0])).round(1).tolist()

    along = (WIDTH * known / max(len(values) - 1, 1)).round(1).tolist()
    return {
        "title": title,
        "meaning": meaning,
        "last": _figure(values[known[-1]]),
        "points": list(zip(along, height(values[known]))),
        "ticks": list(zip(height(ticks), map(_figure, ticks))),
    }


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
