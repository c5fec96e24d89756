import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from pipeline.datasets import intake
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.workflows.prepare import prepare
from tests import files
from tests.files import SETTINGS, part
from tests.servers import BUCKET, s3_server

TREE = {f"{'ab'[n % 2]}/{n}.off": part(n) for n in range(12)} | {"a/bad.stl": b"no"}


def assert_same(first, second):
    first, second = Dataset.open(first), Dataset.open(second)
    assert (first.fingerprint, first.rejected()) == (second.fingerprint, second.rejected())
    np.testing.assert_array_equal(first.clouds(range(len(first))), second.clouds(range(len(second))))


def test_ray_data_gives_what_one_process_gives(tmp_path, ray_up, monkeypatch):
    source = files.write_tree(tmp_path / "source", TREE)
    build_dataset(source, tmp_path / "alone", SETTINGS)
    monkeypatch.setattr(intake, "LIGHTEST_TASK", 3 * intake.FILE_WEIGHT)
    steps = []
    prepare(source, tmp_path / "ray", SETTINGS, lambda *step: steps.append(step))
    assert_same(tmp_path / "alone", tmp_path / "ray")
    assert ("Reading", 13, 13) in steps[4:]


def test_a_worker_that_cannot_write_gives_a_plain_error(tmp_path, ray_up):
    files.write_tree(tmp_path, {"source/a.off": part(0), "set/meshes/x": b""})

    def block(*step):
        if not (tmp_path / "set" / dataset_files.STAGING).exists():
            (tmp_path / "set" / dataset_files.STAGING).write_bytes(b"")

    with pytest.raises(UserError, match="A worker failed"):
        prepare(tmp_path / "source", tmp_path / "set", SETTINGS, block)


S3_SCRIPT = f"""
from pipeline.config import PrepareSettings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset

for _ in range(2):
    summary = build_dataset("s3://{BUCKET}/in", "s3://{BUCKET}/in/set", PrepareSettings(samples=64))
    dataset = Dataset.open("s3://{BUCKET}/in/set")
    surface = next(dataset.surfaces([3]))
    print(summary.read, summary.fingerprint, len(surface.faces), dataset.clouds([5])[0].sum())
"""


def test_s3_gives_what_a_local_folder_gives(tmp_path):
    archives = {"c.zip": files.zipped({"1.off": part(20)}), "d.7z": files.seven_zipped({"1.off": part(21)})}
    archives |= {"e.tgz": files.tarred({"1.off": part(22)}), "f.h5": files.hdf5(data=[files.CORNERS])}
    source = files.write_tree(tmp_path / "source", TREE | archives | files.gltf_files())
    local = build_dataset(source, tmp_path / "set", SETTINGS)
    assert local.shapes == 17
    with s3_server() as server:
        server.upload(source, "in")
        out = server.python(S3_SCRIPT)
    total = Dataset.open(tmp_path / "set").clouds([5])[0].sum()
    assert out.splitlines() == [f"{read} {local.fingerprint} 12 {total!s}" for read in (18, 0)]


@pytest.mark.cluster
def test_kill_9_while_reading_and_while_writing(tmp_path):
    source = files.write_tree(tmp_path / "source", {f"{n % 7}/{n}.off": part(n) for n in range(3000)})
    build_dataset(source, tmp_path / "whole", SETTINGS.model_copy(update={"samples": 2048}))
    command = [sys.executable, "-m", "pipeline", "prepare", source, tmp_path / "set"]
    for sign in (f"{dataset_files.STAGING}/ledger-*", f"{dataset_files.SHARDS}/*"):
        with subprocess.Popen(command, start_new_session=True) as process:
            while not any((tmp_path / "set").glob(sign)):
                assert process.poll() is None
                time.sleep(0.005)
            os.killpg(process.pid, signal.SIGKILL)
        with pytest.raises(UserError, match="not complete"):
            Dataset.open(tmp_path / "set")
    assert "Read 0 files" in subprocess.check_output(command, text=True)
    assert_same(tmp_path / "whole", tmp_path / "set")
