"""A Ray cluster made by `ray start`, an S3 server and an MLflow server, all on loopback."""

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
import requests
from moto.server import ThreadedMotoServer
from werkzeug import Request

from tests.processes import ROOT, Program, completed, free_port

BUCKET = "shapecluster"
ONLY_THIS_ENDPOINT = """
import os
from pipeline.storage import Location

endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
assert endpoint in repr(Location.of("s3://any").filesystem.__reduce__()), "it would reach for the real S3"
"""
RAY = (sys.executable, "-m", "ray.scripts.scripts")
# A second node needs Ray's multi-node switch on, which would also move it from loopback to the outward
# address. So the switch is on in `ray start` alone, and the address is held.
RAY_ON_LOOPBACK = (
    sys.executable,
    "-c",
    "from ray.scripts import scripts; scripts.ray_constants.ENABLE_RAY_CLUSTER = True; "
    "scripts.services.get_node_ip_address = lambda address=None: '127.0.0.1'; scripts.main()",
)
PRIVATE_MOUNTS = ("unshare", "--map-root-user", "--mount")


@dataclass
class S3:
    env: dict
    client: object
    server: object

    def intercept(self, reply):
        """`reply` sees each request first, and may return a response to give in the server's place."""
        app = self.server.app
        self.server.app = lambda environ, start: (reply(Request(environ)) or app)(environ, start)

    def upload(self, folder, prefix):
        for file in (file for file in folder.rglob("*") if file.is_file()):
            self.client.upload_file(str(file), BUCKET, f"{prefix}/{file.relative_to(folder).as_posix()}")

    def python(self, script):
        """What it prints. It has a process of its own, as the endpoint is read once."""
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        env = others | self.env | {"AWS_EC2_METADATA_DISABLED": "true"}
        command = sys.executable, "-c", ONLY_THIS_ENDPOINT + script
        return subprocess.check_output(command, env=env, text=True, timeout=120)

    def names(self, prefix):
        found = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/").get("Contents", [])
        return {entry["Key"].removeprefix(f"{prefix}/") for entry in found} - {""}

    def read(self, key):
        try:
            return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
        except self.client.exceptions.NoSuchKey:
            return b""


@contextmanager
def s3_server():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint, secret = f"http://127.0.0.1:{server.get_host_and_port()[1]}", secrets.token_hex(8)
    env = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": ""}
    env |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="test", aws_secret_access_key=secret
    )
    client.create_bucket(Bucket=BUCKET)
    try:
        yield S3(env, client, server._server)
    finally:
        server.stop()


def can_hide_folders():
    try:
        return subprocess.run([*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "none", "/tmp"]).returncode == 0
    except FileNotFoundError:
        return False


class Cluster(ExitStack):
    """A head with one core, and token auth on. Further nodes have one core each."""

    def __init__(self, env):
        super().__init__()
        # Not pytest's folder, whose path is too long for Ray's sockets.
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # Else Ray asks the cloud's metadata.
        self.port, self.dashboard, self.agent = free_port(), f"http://127.0.0.1:{free_port()}", free_port()
        self.env = env | {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",
        }

    def start_head(self, *more):
        ports = f"--port={self.port}", f"--dashboard-port={self.dashboard.rpartition(':')[2]}"
        options = "--head", "--dashboard-host=127.0.0.1", f"--temp-dir={self.home}", "--disable-usage-stats"
        self.head = self.enter_context(self._node(RAY, *options, *ports, *more, agent=self.agent))

    def second_node(self, blind_to=None, *more):
        """`blind_to` is a folder that is empty as it sees it."""
        hide = f'mount -t tmpfs none {shlex.quote(str(blind_to))} && exec "$@"'
        prefix = [*PRIVATE_MOUNTS, "sh", "-c", hide, "sh"] if blind_to else []
        address = f"--address=127.0.0.1:{self.port}"
        return self._node([*prefix, *RAY_ON_LOOPBACK], address, *more, agent=free_port())

    def _node(self, ray, *options, agent):
        common = "--block", "--num-cpus=1", "--num-gpus=0", "--node-ip-address=127.0.0.1"
        own = f"--dashboard-agent-listen-port={agent}", "--min-worker-port=0", "--max-worker-port=0"
        command = *ray, "start", *common, *own, f"--object-store-memory={200 << 20}", *options
        node = Program(*command, cwd=self.home, env=self.env | {"PYTHONUNBUFFERED": "1"})
        node.reach(
            lambda: "Ray runtime started" in node.output and answers(f"http://127.0.0.1:{agent}/api/healthz"),
            0.5,
        )
        return node

    def status(self):
        """What the autoscaler sees."""
        return completed(Program(*RAY, "status", f"--address=127.0.0.1:{self.port}", env=self.env))[1]

    def submit(self, *entrypoint):
        command = "job", "submit", f"--address={self.dashboard}", "--working-dir", ".", "--"
        return Program(*RAY, *command, *entrypoint, cwd=ROOT, env=self.env)

    def job(self, name, *arguments):
        return self.submit("python", f"jobs/{name}.py", *arguments)


def answers(url, **options):
    try:
        return requests.get(url, timeout=10, **options).ok
    except requests.RequestException:
        return False
