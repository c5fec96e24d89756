"""What a partial search returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from pipeline.retrieval.partial.regions import Occurrence

PartialVerdict = Literal["copy", "body", "piece", "partly"]
VERDICTS: tuple[PartialVerdict, ...] = get_args(PartialVerdict)


@dataclass(frozen=True)
class PartialMatch:
    row: int
    id: str
    verdict: PartialVerdict
    covered: float  # The share of the query's surface that lies on the shape.
    gap: float  # The RMS distance of that share from the shape, in mm.
    occurrences: list[Occurrence]  # One for each instance of the body.
    # The facts of the shape, as a match of a plain search has them.
    extents: list[float] | None = None
    path: str = ""
    label: str | None = None
    group: int | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    stale: str | None = None

    @property
    def body(self) -> str | None:
        return self.occurrences[0].body

    @property
    def count(self) -> int:
        return len(self.occurrences)

    @property
    def transform(self) -> np.ndarray:
        return self.occurrences[0].transform

    @property
    def close(self) -> bool:
        return self.verdict != "partly"

    def as_record(self) -> dict[str, Any]:
        fields = ("id", "verdict", "close", "body", "count", "covered", "gap")
        facts = ("extents", "path", "label", "group", "attributes", "stale")
        return {name: getattr(self, name) for name in (*fields, *facts)} | {
            "transform": self.transform.ravel().tolist(),
            "occurrences": [one.as_record() for one in self.occurrences],
        }


@dataclass(frozen=True)
class PartialResult:
    query: str
    matches: list[PartialMatch]
    plain: bool  # The query has no feature to fix its place, so that a match means little.
    tolerance: float  # Within this many mm, a point of the query counts as covered.

    @property
    def verdict(self) -> str:
        """The first match's verdict, or `plain`, or `none`."""
        return "plain" if self.plain else self.matches[0].verdict if self.matches else "none"

    @property
    def close(self) -> bool:
        return not self.plain and any(match.close for match in self.matches)

    def as_record(self) -> dict[str, Any]:
        """Returns a line of `search --partial --json`."""
        fields = ("query", "verdict", "close", "plain", "tolerance")
        matches = [match.as_record() for match in self.matches]
        return {name: getattr(self, name) for name in fields} | {"matches": matches}
