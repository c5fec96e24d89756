import pytest

from pipeline.shapes.building import build_dataset
from pipeline.shapes.dataset import Dataset
from tests.shapes.files import SETTINGS, write_tree


@pytest.fixture
def build(tmp_path):
    """Writes files into tmp_path/source and prepares tmp_path/set, with one reading process for all tests."""

    def build(files=None, source="source", dataset="set", skip=None, **settings):
        write_tree(tmp_path / "source", files or {})
        summary = build_dataset(
            tmp_path / source,
            tmp_path / dataset,
            SETTINGS.model_copy(update=settings),
            lambda tasks: enumerate(task() for task in tasks),
            skip=skip,
        )
        return summary, Dataset.open(tmp_path / dataset)

    return build
