"""Dry-runs every overlay against a real kube-apiserver on loopback, with KubeRay's CRDs.

    python k8s/validate.py CRD_FOLDER

Needs etcd, kube-apiserver and kubectl on PATH. It never touches the cluster of your own kubeconfig.
"""

import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

HERE = Path(__file__).parent
OVERLAYS = sorted(folder.name for folder in (HERE / "overlays").iterdir())
DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
PATIENCE_SECONDS = 90
Manifest = dict[str, Any]
Kubectl = Callable[..., subprocess.CompletedProcess[str]]


def render(overlay: str) -> list[Manifest]:
    command = ["kubectl", "kustomize", str(HERE / "overlays" / overlay)]
    return list(yaml.safe_load_all(subprocess.check_output(command)))


def pod_templates(value: Any) -> Iterator[Manifest]:
    if isinstance(value, dict) and "containers" in value.get("spec", ()):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from pod_templates(inner)


def pods_of(manifests: list[Manifest]) -> list[Manifest]:
    """Inside a CRD, a pod escapes the server's own checks and the namespace's security level."""
    templates = pod_templates([manifest for manifest in manifests if manifest["kind"].startswith("Ray")])
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": template["metadata"] | {"name": f"ray-{number}", "namespace": "shapecluster"},
            "spec": template["spec"],
        }
        for number, template in enumerate(templates)
    ]


@contextmanager
def api_server(folder: Path) -> Iterator[Kubectl]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        client, peer, port = (listener.getsockname()[1] for listener in listeners)
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},validator,1,system:masters\n")
    (folder / "kubeconfig").touch()
    (folder / "sa.key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    servers = [
        f"etcd --data-dir=etcd --listen-client-urls=http://127.0.0.1:{client} "
        f"--advertise-client-urls=http://127.0.0.1:{client} --listen-peer-urls=http://127.0.0.1:{peer}",
        f"kube-apiserver --etcd-servers=http://127.0.0.1:{client} --secure-port={port} "
        "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
        "--cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC "
        "--service-account-key-file=sa.key --service-account-signing-key-file=sa.key "
        "--service-account-issuer=https://localhost --service-cluster-ip-range=10.0.0.0/24 "
        "--disable-admission-plugins=ServiceAccount",  # No controller runs to make the default account.
    ]
    connection = (
        f"kubectl --kubeconfig=kubeconfig --cache-dir=cache --server=https://127.0.0.1:{port} "
        f"--token={token} --certificate-authority=certs/apiserver.crt"
    )

    def kubectl(*arguments: str, manifests: list[Manifest] | None = None) -> subprocess.CompletedProcess[str]:
        text = yaml.safe_dump_all(manifests or [])
        return subprocess.run(
            [*connection.split(), *arguments], input=text, cwd=folder, capture_output=True, text=True
        )

    with ExitStack() as stack:
        log = stack.enter_context((folder / "servers.log").open("w"))
        processes = []
        for command in servers:
            processes.append(subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log))
            stack.enter_context(processes[-1])
            stack.callback(processes[-1].kill)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while kubectl("get", "--raw=/readyz").returncode:
            if time.monotonic() > deadline or any(process.poll() is not None for process in processes):
                sys.exit(f"The API server did not start:\n{(folder / 'servers.log').read_text()[-2000:]}")
            time.sleep(1)
        yield kubectl


def _wait_for(kubectl: Kubectl, *arguments: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (result := kubectl(*arguments)).returncode:
        if time.monotonic() > deadline:
            sys.exit(f"kubectl {' '.join(arguments)} kept failing: {result.stderr}")
        time.sleep(1)


def main(crds: Path) -> int:
    if missing := [tool for tool in ("etcd", "kube-apiserver", "kubectl") if not shutil.which(tool)]:
        sys.exit(f"Not on PATH: {', '.join(missing)}. docs/kubernetes.md says how to get them.")
    if not all((crds / f"ray.io_{kind}.yaml").exists() for kind in ("rayclusters", "rayjobs")):
        sys.exit(f"{crds} must hold KubeRay's ray.io_rayclusters.yaml and ray.io_rayjobs.yaml.")
    faults = 0
    with tempfile.TemporaryDirectory() as folder, api_server(Path(folder)) as kubectl:
        for path in (crds.resolve(), HERE.resolve() / "base/namespace.yaml"):
            _wait_for(kubectl, "apply", "--server-side", "-f", str(path))
        _wait_for(kubectl, "get", "rayclusters,rayjobs")
        for overlay in OVERLAYS:
            manifests = render(overlay)
            manifests += pods_of(manifests)
            result = kubectl(*DRY_RUN, manifests=manifests)
            print(
                f"{overlay}: {result.stderr if result.returncode else f'{len(manifests)} objects accepted'}"
            )
            faults += bool(result.returncode)

        # The checks must be able to fail.
        [cluster] = [manifest for manifest in render("cpu") if manifest["kind"] == "RayCluster"]
        as_root = pods_of([cluster])[0]
        as_root["spec"] = as_root["spec"] | {"securityContext": {"runAsUser": 0}}
        mistyped = cluster | {"spec": cluster["spec"] | {"rayVersoin": "2"}}
        for fault, manifest, complaint in (
            ("a pod that runs as root", as_root, "PodSecurity"),
            ("a mistyped field", mistyped, "unknown field"),
        ):
            caught = complaint in kubectl(*DRY_RUN, manifests=[manifest]).stderr
            print(f"{fault}: {'rejected, as it should be' if caught else 'NOT REJECTED'}")
            faults += not caught
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
