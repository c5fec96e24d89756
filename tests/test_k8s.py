"""What an API server accepts, but KubeRay or a reviewer would not. `make k8s-validate` checks the rest."""

import re
import shutil
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import typer

from k8s.validate import OVERLAYS, pod_templates, render
from pipeline.cli import app
from pipeline.explorer.access import HEALTH, TOKEN_VARIABLE
from tests.manifests import container_of, one
from tests.processes import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl renders the overlays")


@pytest.fixture(scope="module", params=OVERLAYS)
def overlay(request):
    return request.param


@pytest.fixture(scope="module")
def manifests(overlay):
    return render(overlay)


@pytest.fixture(scope="module")
def cluster(overlay, manifests):
    if overlay == "service":
        pytest.skip("it has no Ray cluster")
    [ray] = [manifest for manifest in manifests if manifest["kind"].startswith("Ray")]
    assert ray["kind"] == ("RayJob" if overlay.endswith("-job") else "RayCluster")
    return ray["spec"].get("rayClusterSpec", ray["spec"])


def test_token_auth_is_on_with_the_versions_that_the_image_has(cluster, manifests):
    assert cluster["authOptions"] == {"mode": "token"}
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    images = {each["image"] for pod in pod_templates(manifests) for each in pod["spec"]["containers"]}
    tags = {image.rpartition(":")[2] for image in images if "shapecluster" in image}
    assert {f"{version}-cpu"} <= tags <= {f"{version}-cpu", f"{version}-gpu"}


def test_every_pod_is_limited_probed_and_under_a_network_policy(overlay, manifests):
    manifests = manifests + render("cpu") * (overlay == "service")  # It is applied after one of the others.
    policies = [manifest["spec"] for manifest in manifests if manifest["kind"] == "NetworkPolicy"]
    assert any(policy["podSelector"] == {} and "ingress" not in policy for policy in policies)
    for pod in pod_templates(manifests):
        assert {"matchLabels": pod["metadata"]["labels"]} in [policy["podSelector"] for policy in policies]
        for container in pod["spec"]["containers"]:
            assert {"cpu", "memory"} <= container["resources"]["limits"].keys()
            runs_once = pod["spec"].get("restartPolicy") == "Never"
            assert runs_once or {"readinessProbe", "livenessProbe"} <= container.keys()
            assert all("value" not in each for each in container.get("env", ()) if "PASSWORD" in each["name"])


def test_nothing_is_exposed_and_no_secret_is_written_down(manifests, cluster):
    assert not {"Ingress", "Secret"} & {manifest["kind"] for manifest in manifests}
    services = [manifest["spec"] for manifest in manifests if manifest["kind"] == "Service"]
    types = {service.get("type", "ClusterIP") for service in services}
    assert types | {cluster["headGroupSpec"]["serviceType"]} == {"ClusterIP"}


def test_ray_has_shared_memory_and_gpu_workers_have_the_gpu_image(overlay, cluster):
    cards = 0
    for pod in pod_templates(cluster):
        [container] = pod["spec"]["containers"]
        [shared] = [mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == "/dev/shm"]
        [volume] = [volume for volume in pod["spec"]["volumes"] if volume["name"] == shared]
        assert volume["emptyDir"]["medium"] == "Memory"
        has_card = "nvidia.com/gpu" in container["resources"]["limits"]
        assert container["image"].endswith("-gpu") == has_card
        cards += has_card
    assert cards == overlay.startswith("gpu")


@pytest.mark.parametrize("name", [name for name in OVERLAYS if name.endswith("-job")])
def test_a_job_keeps_the_rules_that_only_the_operator_enforces(name):
    job = one(render(name), "RayJob")
    spec = job["spec"]
    assert len(job["metadata"]["name"]) <= 47
    assert spec["submissionMode"] == "K8sJobMode" and spec["shutdownAfterJobFinishes"]
    assert spec["backoffLimit"] == 0 and spec["preRunningDeadlineSeconds"] > 0
    pod = spec["submitterPodTemplate"]["spec"]
    assert pod["initContainers"][0]["image"] == pod["containers"][0]["image"]
    assert (ROOT / spec["entrypoint"].split()[1]).is_file()
    assert spec["rayClusterSpec"] == one(render(name.removesuffix("-job")), "RayCluster")["spec"]


def test_the_service_has_a_secret_token_and_its_commands_are_the_products():
    manifests = render("service")
    run = one(manifests, "ConfigMap")["data"]
    explorer = container_of(one(manifests, "Deployment")["spec"])
    nightly = one(manifests, "CronJob")["spec"]
    sync = container_of(nightly["jobTemplate"]["spec"])
    assert [each["name"] for each in explorer["env"] if "secretKeyRef" in each["valueFrom"]] == [
        TOKEN_VARIABLE
    ]
    assert explorer["livenessProbe"]["httpGet"]["path"] == HEALTH and nightly["concurrencyPolicy"] == "Forbid"
    assert (
        explorer["image"]
        == sync["image"]
        == next(pod_templates(one(render("cpu"), "RayCluster")))["spec"]["containers"][0]["image"]
    )
    assert "type" not in one(manifests, "Service")["spec"] and (ROOT / sync["command"][1]).is_file()
    for name, container in (("explore", explorer), ("sync", sync)):
        words = [
            re.sub(r"\$\((\w+)\)", lambda found: run[found[1]], word) for word in container["command"][2:]
        ]
        assert (
            typer.main.get_command(app).commands[name].make_context(name, words).params["run"] == run["RUN"]
        )


@pytest.mark.skipif(not shutil.which("wget"), reason="the image has wget")
@pytest.mark.parametrize(("statuses", "fails"), [([503, 200], False), ([503], True)])
def test_a_job_waits_for_mlflow_or_says_where_to_look(statuses, fails):
    [waiter] = one(render("cpu-job"), "RayJob")["spec"]["submitterPodTemplate"]["spec"]["initContainers"]

    class Starting(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Starting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{server.server_port}",
            "ATTEMPTS": str(len(statuses)),
        }
        result = subprocess.run(waiter["command"], env=env, capture_output=True, text=True)
        server.shutdown()

    assert not statuses and bool(result.returncode) == fails == ("describe pod" in result.stdout)
