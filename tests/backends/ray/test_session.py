import sys

from tests.processes import Program, succeeded

WATCHING_HOME = """
import os, pathlib, sys

changed = []
sys.addaudithook(lambda event, details: event == "os.putenv" and changed.append(details[0]))

from pipeline.backends.ray.session import ray_session
import psutil, ray

with ray_session():
    assert b"HOME" not in changed
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == os.environ["HOME"]
    (dashboard,) = [each for each in psutil.Process().children() if "dashboard.py" in str(each.cmdline())]
    home = pathlib.Path(dashboard.environ()["HOME"])
    assert home != pathlib.Path.home() and (home / "ray_bootstrap_config.yaml").exists()
"""


def test_only_rays_dashboard_gets_another_home(tmp_path):
    # With this file, Ray stays on loopback even if the test fails.
    (bootstrap := tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    succeeded(Program(sys.executable, "-c", WATCHING_HOME, env={"HOME": str(tmp_path)}))
    assert list(tmp_path.iterdir()) == [bootstrap]
