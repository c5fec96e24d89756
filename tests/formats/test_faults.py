import errno
import io
import zipfile

import pytest

from pipeline.geometry.faults import MissingPiece, explain
from tests import files
from tests.servers import BUCKET, s3_server

PREPARE = f"""
from pipeline.config import PrepareSettings
from pipeline.datasets.building import build_dataset

summary = build_dataset("s3://{BUCKET}/parts", {{!r}}, PrepareSettings())
print(summary.shapes, summary.rejections)
"""


@pytest.mark.parametrize(
    "failure",
    [
        OSError("When reading information for key 'a' in bucket 'b': AWS Error SLOW_DOWN during HeadObject"),
        OSError(errno.EIO, "Input/output error"),
    ],
)
def test_a_failed_read_is_not_blamed_on_the_file_even_if_a_library_does(failure):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            raise failure

    with pytest.raises(zipfile.BadZipFile) as blamed:
        zipfile.ZipFile(Failing(bytes(100)))
    assert isinstance(explain(failure, ".zip"), MissingPiece)
    assert isinstance(explain(blamed.value, ".zip"), MissingPiece)
    assert not isinstance(explain(OSError("Invalid data stream"), ".bz2"), MissingPiece)


@pytest.mark.cluster
def test_a_file_that_s3_failed_to_serve_is_read_by_the_next_prepare(tmp_path, monkeypatch):
    from moto.s3.responses import S3Response

    source = files.write_tree(
        tmp_path / "parts", {"a.off": files.off(), "b.off": files.off(files.CORNERS * 2)}
    )
    answer = S3Response.head_object

    def unavailable(response, *arguments, **options):
        return (503, {}, "") if response.path.endswith("b.off") else answer(response, *arguments, **options)

    with s3_server() as server:
        server.upload(source, "parts")
        server.env["AWS_MAX_ATTEMPTS"] = "2"
        with monkeypatch.context() as patch:
            patch.setattr(S3Response, "head_object", unavailable)
            first = server.python(PREPARE.format(str(tmp_path / "dataset")))
        second = server.python(PREPARE.format(str(tmp_path / "dataset")))
    assert first.startswith("1 [('b.off', ") and "cannot be opened" in first and "damaged" not in first
    assert second == "2 []\n"
