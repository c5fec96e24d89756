"""A data set holds graphs or 3D shapes, never both."""

from pipeline.errors import UserError
from pipeline.formats.readers.edge_list import TABLES
from pipeline.geometry.modality import GRAPHS, SHAPES, modality_of_hash

STRAY = "it is a list of edges or pairs among 3D shapes"


def stray_tables(ids: list[str], hashes: list[str]) -> dict[str, str]:
    """Maps each graph in a source of 3D shapes, such as a list of matching vertices, to a shape beside it."""
    graphs = [id for id, hash in zip(ids, hashes) if modality_of_hash(hash) is GRAPHS]
    shapes = [id for id, hash in zip(ids, hashes) if modality_of_hash(hash) is SHAPES]
    if not graphs or not shapes:
        return {}
    certain = [id for id in graphs if not _is_table(id)]
    # Among many edge lists, one with weights reads as a cloud.
    may_be_weighted = all(map(_is_table, shapes)) and len(graphs) > len(shapes)
    if len(certain) >= len(shapes) or may_be_weighted:
        raise UserError(
            f"The source holds both graphs, such as {(certain or graphs)[0]!r}, and 3D shapes, such as "
            f"{shapes[0]!r}. No model describes both: put them in separate folders."
            + (
                " A list of weighted edges needs a header, or the suffix .edges."
                if _is_table(shapes[0])
                else ""
            )
        )
    return dict.fromkeys(graphs, shapes[0])


def _is_table(id: str) -> bool:
    return any(suffix in id.rpartition("/")[2].lower() for suffix in TABLES)
