"""`ray job submit` on a real cluster with S3 and an MLflow server, all set up as the Kubernetes base is."""

import io
import json
import shlex
import shutil

import pyarrow.parquet as pq
import pytest
import requests
import yaml

from pipeline.datasets.generated import write_catalogue
from pipeline.runs.run import Run
from tests.manifests import container_of, environment_of, one
from tests.processes import (
    ROOT,
    TINY,
    WORKER,
    free_port,
    logged_epochs,
    mlflow_server,
    refused,
    shapecluster,
    succeeded,
    tracked_runs,
)
from tests.servers import BUCKET, Cluster, answers, can_hide_folders, s3_server

pytestmark = pytest.mark.cluster
S3 = f"s3://{BUCKET}"
BASE = [
    manifest for file in (ROOT / "k8s/base").iterdir() for manifest in yaml.safe_load_all(file.read_text())
]
SETTINGS, RAY, MLFLOW = one(BASE, "ConfigMap"), one(BASE, "RayCluster"), one(BASE, "Deployment")


def entrypoint_of(overlay):
    [patch] = yaml.safe_load((ROOT / "k8s/overlays" / overlay / "kustomization.yaml").read_text())["patches"]
    [added] = yaml.safe_load(patch["patch"])
    return shlex.split(added["value"])


@pytest.fixture(scope="module")
def s3(few_parts):
    with s3_server() as server:
        server.upload(few_parts, "parts")
        yield server


@pytest.fixture(scope="module")
def mlflow(s3, tmp_path_factory):
    """The manifest's command and environment, but for its address and database."""
    container, port = container_of(MLFLOW["spec"]), free_port()
    assert container["command"][:2] == ["mlflow", "server"]
    folder = tmp_path_factory.mktemp("mlflow")
    env = environment_of(container, SETTINGS) | s3.env | {"HOME": str(folder)}
    with mlflow_server(port, folder, *container["command"][2:], env=env):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def cluster(s3, mlflow):
    env = environment_of(container_of(RAY["spec"]["headGroupSpec"]), SETTINGS)
    with Cluster(env | s3.env | {"MLFLOW_TRACKING_URI": mlflow}) as started:
        started.start_head()
        yield started


def test_the_jobs_api_wants_the_token_and_the_manifests_probes_do_not(cluster, mlflow):
    assert requests.get(f"{cluster.dashboard}/api/jobs/").status_code == 401
    ours = {8265: cluster.dashboard, 52365: f"http://127.0.0.1:{cluster.agent}", 5000: mlflow}
    for workload in (RAY["spec"]["headGroupSpec"], *RAY["spec"]["workerGroupSpecs"], MLFLOW["spec"]):
        for kind in ("readinessProbe", "livenessProbe"):
            probe = container_of(workload)[kind]["httpGet"]
            assert answers(ours[probe["port"]] + probe["path"], headers={"Host": f"10.1.2.3:{probe['port']}"})
    search = f"{mlflow}/api/2.0/mlflow/experiments/search?max_results=1"
    assert answers(search, headers={"Host": SETTINGS["data"]["MLFLOW_TRACKING_URI"].removeprefix("http://")})
    assert not answers(search, headers={"Host": "elsewhere.example"})


class TestOneNode:
    def test_absolute_paths_and_a_sqlite_store_work(self, cluster, few_parts, tmp_path):
        store = f"sqlite:///{tmp_path}/runs.db"
        succeeded(cluster.job("run", few_parts, tmp_path / "run", *TINY, "epochs=1", f"tracking_uri={store}"))
        assert len(Run.open(tmp_path / "run").table) == 36
        assert [entry.info.status for entry in tracked_runs(store)[1]] == ["FINISHED"]

    def test_a_relative_output_fails_the_job_with_the_cause(self, cluster):
        assert "would vanish" in refused(cluster.job("prepare", f"{S3}/parts", "dataset"))

    def test_the_gpu_jobs_entrypoint_gets_as_far_as_asking_for_a_gpu(self, cluster):
        assert "Ray sees no GPU" in refused(cluster.submit(*entrypoint_of("gpu-job")))

    def test_a_command_without_the_token_is_told_so(self, cluster, few_parts, tmp_path):
        env = cluster.env | {"RAY_ADDRESS": f"127.0.0.1:{cluster.port}", "RAY_AUTH_TOKEN": "0" * 64}
        assert "token" in refused(shapecluster("prepare", few_parts, "dataset", cwd=tmp_path, env=env))


@pytest.fixture(scope="class")
def private(tmp_path_factory):
    """A folder that only the head sees, where that can be arranged."""
    return tmp_path_factory.mktemp("private") if can_hide_folders() else None


@pytest.fixture(scope="class")
def node(cluster, private):
    with cluster.second_node(private) as started:
        yield started


class TestTwoNodes:
    def test_places_that_a_node_cannot_see_are_refused(self, cluster, node, private, few_parts, s3):
        if not private:
            pytest.skip("needs a mount namespace")
        env = cluster.env | {"RAY_ADDRESS": f"127.0.0.1:{cluster.port}"}
        source = shutil.copytree(few_parts, private / "parts")
        for arguments, unseen in (
            (("run", f"{S3}/parts", private / "run"), private / "run"),
            (("prepare", source, f"{S3}/never"), source),
            (("run", f"{S3}/parts", f"{S3}/never", "tracking_uri=sqlite:///runs.db"), private / "runs.db"),
        ):
            assert f"cannot see {unseen}" in refused(shapecluster(*arguments, cwd=private, env=env))
        assert list(private.iterdir()) == [source] and not s3.names("never")

    def test_the_cpu_jobs_entrypoint_trains_on_both_and_add_follows(
        self, cluster, node, s3, mlflow, tmp_path
    ):
        entrypoint = entrypoint_of("cpu-job")
        with cluster.submit(*entrypoint, *TINY, "epochs=3", "experiment=both") as job:
            job.reach(lambda: node.named(WORKER) and cluster.head.named(WORKER), pause=1)
            assert "Another command is writing" in refused(cluster.submit(*entrypoint))
            assert job.wait() == 0
        run = entrypoint[3].removeprefix(f"{S3}/")
        assert {"metrics.json", "report.html"} <= s3.names(run) and ".lock" not in s3.names(run)
        client, [entry] = tracked_runs(mlflow, "both")
        assert (entry.info.status, entry.data.tags["workers"]) == ("FINISHED", "2")
        assert logged_epochs(client, entry) == [1, 2, 3]
        assert any(name.endswith(f"{entry.info.run_id}/artifacts/report.html") for name in s3.names("mlflow"))

        write_catalogue(tmp_path, 12, seed=1)
        s3.upload(tmp_path, "more")
        succeeded(cluster.job("add", f"{S3}/{run}", f"{S3}/more"))
        assert pq.read_metadata(io.BytesIO(s3.read(f"{run}/descriptors.parquet"))).num_rows == 48
        s3.client.delete_object(Bucket=BUCKET, Key=f"more/{min(s3.names('more'))}")
        assert "1 deleted" in succeeded(cluster.job("sync", f"{S3}/{run}", f"{S3}/more"))

    def test_a_sweep_runs_on_both_at_once(self, cluster, node, s3, mlflow, tiny_dataset):
        s3.upload(tiny_dataset, "sets/tiny")
        grid = *TINY, "epochs=1", "clusters=3,6", "experiment=swept"
        assert "2 at a time" in succeeded(cluster.job("sweep", f"{S3}/sets/tiny", f"{S3}/swept", *grid))
        assert {"summary.csv", "summary.png"} <= s3.names("swept")
        assert [entry.info.status for entry in tracked_runs(mlflow, "swept")[1]] == ["FINISHED"] * 3


def test_a_run_outlives_a_node_in_the_same_mlflow_run(cluster, s3, mlflow):
    def epochs_done():
        return len(json.loads(s3.read("outlives/progress.json") or "{}").get("epochs", ()))

    settings = *TINY, "epochs=12", "workers=2", "device=cpu", "checkpoint_seconds=0", "experiment=outlives"
    with cluster.second_node() as node:
        succeeded(cluster.job("prepare", f"{S3}/parts", f"{S3}/sets/parts", *TINY))
        with cluster.job("train", f"{S3}/sets/parts", f"{S3}/outlives", *settings) as job:
            job.reach(lambda: epochs_done() >= 2, pause=0.5)
            first_epoch = json.loads(s3.read("outlives/progress.json"))["epochs"][0]
            assert node.named(WORKER)
            node.kill()
            assert job.wait() == 0 and "with workers=1 (restart 1 of" in job.output
    assert json.loads(s3.read("outlives/metrics.json"))["epochs"][0] == first_epoch
    client, [entry] = tracked_runs(mlflow, "outlives")
    assert entry.info.status == "FINISHED" and logged_epochs(client, entry) == list(range(1, 13))
