"""Placing workers on clusters whose GPUs are only declared, and whose nodes come and go."""

import json
import sys

import pytest

from tests.processes import ROOT, Program, succeeded
from tests.servers import Cluster

pytestmark = pytest.mark.cluster
# The workers stop before torch would need a real card, and say which one Ray gave them.
PLACE = """
import sys, time, ray, ray.train
from types import SimpleNamespace
from pipeline.config import Settings
from pipeline.backends.ray import fitting
from pipeline.backends.ray.autoscaling import checked_for_cluster
from pipeline.backends.ray.sharing import shared_paths
from pipeline.storage import Location

run = Location.of(sys.argv[1])

def work(config):
    card = ray.get_runtime_context().get_node_id(), *map(str, ray.get_gpu_ids())
    (run / f"rank{ray.train.get_context().get_world_rank()}").write_json(card)

fitting.work = work
with shared_paths([], [run]):
    [settings] = checked_for_cluster([Settings.load(None, sys.argv[2:])])
    print("Prepared", flush=True)
    while (run / "hold").exists():
        time.sleep(0.2)
    fitting.fit(SimpleNamespace(run=run, settings=settings, plan=SimpleNamespace(shapes=100)))
"""


def place(cluster, run, *settings):
    env = cluster.env | {"RAY_ADDRESS": f"127.0.0.1:{cluster.port}"}
    return Program(sys.executable, "-c", PLACE, run, *settings, cwd=ROOT, env=env)


OPERATOR_TASKS = """
import functools, os
from pipeline.backends.ray.data import on_ray_data
from pipeline.backends.ray.session import ray_session

found = []
with ray_session():
    for uses_gpu in (False, True):
        task = functools.partial(os.getenv, "CUDA_VISIBLE_DEVICES", "")
        task.uses_gpu = uses_gpu
        found += [len(cards) for _, cards in on_ray_data([task])]
print("cards:", found)
"""


def cards(run):
    return [tuple(json.loads(file.read_text())) for file in run.glob("rank*")]


def test_each_card_of_two_nodes_gets_one_worker(tmp_path):
    # Five workers' cores would fit the first node.
    with Cluster({}) as cluster:
        cluster.start_head("--num-cpus=5", "--num-gpus=4")
        with cluster.second_node(None, "--num-cpus=5", "--num-gpus=4"):
            succeeded(place(cluster, tmp_path, "workers=5", "threads=1"))

    assert len(set(cards(tmp_path))) == 5 and {len(card) for card in cards(tmp_path)} == {2}


def test_only_the_image_models_tasks_are_given_a_card():
    with Cluster({}) as cluster:
        cluster.start_head("--num-cpus=1", "--num-gpus=1")
        program = Program(
            sys.executable,
            "-c",
            OPERATOR_TASKS,
            cwd=ROOT,
            env=cluster.env | {"RAY_ADDRESS": f"127.0.0.1:{cluster.port}"},
        )
        assert "cards: [0, 1]" in succeeded(program)


def test_a_lone_head_waits_and_a_gpu_that_left_is_asked_for_again(tmp_path):
    (tmp_path / "hold").touch()
    with Cluster({"RAY_NODE_TYPE_NAME": "managed"}) as cluster:
        cluster.start_head("--num-cpus=0")
        with place(cluster, tmp_path) as job:
            job.reach(lambda: "room for 1 x (1 CPU)" in job.output)
            with cluster.second_node(None, "--num-gpus=1"):
                job.reach(lambda: "Prepared" in job.output)
            with cluster.second_node():
                (tmp_path / "hold").unlink()
                job.reach(lambda: "room for 1 x (1 GPU, 1 CPU)" in job.output)
                job.reach(lambda: "'GPU': 1.0" in cluster.status().partition("Demands")[2], pause=2)
                with cluster.second_node(None, "--num-gpus=1"):
                    assert job.wait() == 0

    assert [len(card) for card in cards(tmp_path)] == [2]
