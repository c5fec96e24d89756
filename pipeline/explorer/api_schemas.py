"""The answers of the HTTP API, as its OpenAPI document describes them."""

from typing import Literal

from pydantic import BaseModel, Field

from pipeline.retrieval.verdicts import Verdict


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, and what to change")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class About(BaseModel):
    shapes: int
    version: int = Field(description="How many times the shapes have changed since training")
    edition: str = Field(description="Changes with the shapes, attributes, groups and duplicates")
    attributes: list[str] = Field(description="The names of the attributes")
    sources: list[str]


class Shape(BaseModel):
    id: str
    path: str = Field(description="Of the file that it was read from")
    label: str | None
    group: int
    extents: list[float] | None = Field(description="Length, width and height in mm")
    attributes: dict[str, str]
    stale: str | None = Field(description="Why its file no longer reads, if this is its last good shape")


class Match(Shape):
    verdict: Verdict
    close: bool = Field(description="True for every verdict but `none`")
    score: float = Field(description="Above 0.9 for a close match, by geometry; else by descriptor")
    similarity: float = Field(description="The dot product of the descriptors")
    deviation: float | None = Field(description="The RMS gap of a close match, as a share of the radius")
    scale: float | None = Field(description="Its size over the query's")


class Result(BaseModel):
    query: str
    verdict: Verdict = Field(description="The strongest that any match has")
    close: bool
    matches: list[Match]


class Page(BaseModel):
    total: int = Field(description="Of all pages")
    edition: str = Field(description="If it differs between two pages, the run changed between them")


class Shapes(Page):
    shapes: list[Shape]


class Group(BaseModel):
    group: int
    size: int
    typical: str = Field(description="The id of the member nearest to their mean")


class Groups(Page):
    groups: list[Group]


class Pair(BaseModel):
    a: str
    b: str
    deviation: float = Field(description="The largest gap once aligned, in mm at the size of a")
    kind: Literal["copy", "mirrored", "scaled", "mirrored+scaled"]
    scale: float = Field(description="The size of b over that of a")
    set: int | None = Field(description="Shared by the copies of one first shape")
    transform: list[float] = Field(description="4 x 4, row by row and in mm: lays b over a")
    exported: bool = Field(description="False if only a stated tolerance makes the two copies")
    shape_a: Shape
    shape_b: Shape


class Duplicates(Page):
    tolerance: str | None
    mirrored: bool
    scaled: bool
    pairs: list[Pair]
