import subprocess
import sys

import pytest

from pipeline.backends.mlflow.passwords import masked
from tests.processes import ROOT, free_port

FETCH = """
import os, sys
import pipeline
import torch

before = dict(os.environ)
try:
    pipeline.load_model("models:/parts/1", *sys.argv[1:])
except pipeline.UserError as error:
    print(error)
assert dict(os.environ) == before
"""


@pytest.mark.parametrize(
    ("uri", "as_argument"),
    [("http://ann:s3cr3t@127.0.0.1:{}", True), ("nodriver://ann:s3cr3t@127.0.0.1:{}/db", False)],
)
def test_a_failed_fetch_shows_no_password_and_leaves_the_environment_alone(uri, as_argument, tmp_path):
    uri = uri.format(free_port())
    bare = {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path), "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    done = subprocess.run(
        [sys.executable, "-c", FETCH, *[uri] * as_argument],
        env=bare | ({} if as_argument else {"MLFLOW_TRACKING_URI": uri}),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert f"Cannot fetch models:/parts/1 from {uri.replace('s3cr3t', '***')}" in done.stdout
    assert "s3cr3t" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("uri", "quoted", "shown"),
    [
        ("http://ann:top%40secret@host", "top@secret was refused", "*** was refused"),
        ("http://ann:top/secret#x@host", "bad port 'top'", "bad port '***'"),
        ("postgresql://host/db?user=ann&password=top", "a laptop, password=top", "a laptop, password=***"),
        ("http://host:5000/mlflow", "port 5000", "port 5000"),
    ],
)
def test_a_password_is_masked_however_it_is_spelt(uri, quoted, shown):
    assert masked(quoted, uri) == shown
    assert "top" not in masked(uri, uri)
