import pytest

from pipeline.config import Settings
from pipeline.shapes.building import build_dataset
from pipeline.shapes.parts import write_catalogue
from tests.runtime.processes import TINY


@pytest.fixture(scope="session")
def few_parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few") / "parts"
    write_catalogue(folder, 36)
    return folder


@pytest.fixture(scope="session")
def tiny_dataset(few_parts):
    build_dataset(few_parts, few_parts.with_name("dataset"), Settings.load(None, TINY))
    return few_parts.with_name("dataset")
