"""The answer of the HTTP API to a search with `partial=true`, as its OpenAPI document describes it."""

from typing import Literal

from pydantic import BaseModel, Field

from pipeline.explorer.api_schemas import Shape
from pipeline.retrieval.partial.results import PartialVerdict

LAYS = "4 x 4, row by row and in mm: lays the query on the shape"


class Occurrence(BaseModel):
    body: str | None
    position: list[float] = Field(description="Of the query's centre in the shape's file, in mm")
    transform: list[float] = Field(description=LAYS)


class PartialMatch(Shape):
    verdict: PartialVerdict
    close: bool = Field(description="True for every verdict but `partly`")
    body: str | None = Field(description="The body that the query is, or lies on, if the shape has several")
    count: int = Field(description="How often the shape has that body")
    covered: float = Field(description="The share of the query's surface that lies on the shape")
    gap: float = Field(description="The RMS distance of that share from the shape, in mm")
    transform: list[float] = Field(description=LAYS)
    occurrences: list[Occurrence]


class PartialResult(BaseModel):
    query: str
    verdict: PartialVerdict | Literal["plain", "none"]
    close: bool
    plain: bool = Field(description="The query has no feature to fix its place, so a match means little")
    tolerance: float = Field(description="Within this many mm, a point of the query counts as covered")
    matches: list[PartialMatch]
