"""Descriptors that another tool made, read from a file and scored as a model's are."""

import io
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.clustering.whitening import unit_rows
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.evaluation.folds import cross_validated
from pipeline.evaluation.protocol import Protocol
from pipeline.evaluation.scores import classification, retrieval_and_grouping
from pipeline.storage import Location


def outside_scores(file: Location, dataset: Dataset, protocol: Protocol) -> dict[str, float]:
    """Scores a file's descriptors, matched by id and compared by cosine. It brings no groups to score."""
    ids, stored = _read(file)
    needed = np.union1d(protocol.queries, protocol.examples)
    wanted = dataset.catalogue["id"].take(protocol.rows[needed])
    found = pc.index_in(wanted, ids)
    if found.null_count:
        example = wanted.filter(found.is_null())[0].as_py()
        raise UserError(
            f"{file} lacks {found.null_count:,} of the shapes that are scored, such as {example!r}."
        )
    features = np.zeros((len(protocol.rows), stored.shape[1]), np.float32)
    features[needed] = stored[found.to_numpy()]
    if not np.isfinite(features).all():
        raise UserError(f"{file} holds descriptors that are NaN or infinite.")
    descriptors, labels = unit_rows(features[protocol.queries]), protocol.labels[protocol.queries]
    scores = retrieval_and_grouping(descriptors, None, labels)
    if len(protocol.examples):
        scores |= classification(features, protocol.labels, protocol.examples, protocol.queries)
    return scores | (cross_validated(descriptors, labels) if dataset.modality.is_cross_validated else {})


def _read(file: Location) -> tuple[pa.Array, np.ndarray]:
    content = io.BytesIO(file.read_bytes())
    try:
        if file.name.endswith(".npz"):
            arrays = np.load(content)
            ids, descriptors = arrays["id"].tolist(), arrays["descriptor"].astype(np.float32)
        else:
            table = pq.read_table(content, columns=["id", "descriptor"])
            ids, descriptors = (
                table["id"].to_pylist(),
                np.stack(table["descriptor"].to_numpy()).astype(np.float32),
            )
        names = pa.array(ids, pa.string())
    except (KeyError, ValueError, TypeError, EOFError, BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{file} must hold `id`, as text, and `descriptor`, as rows of numbers: {cause}"
        ) from None
    if descriptors.ndim != 2 or not len(descriptors) == len(ids) == len(set(ids)):
        raise UserError(f"{file} must hold one row of `descriptor` for each `id`, and each id once.")
    return names, descriptors
