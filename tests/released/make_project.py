"""Packs what a user's folder holds, as the installed release writes it. Run it once for each release.

usage: python tests/released/make_project.py SCRATCH
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import trimesh
from weights import fill_in, hollow_out

SMALL = "points=32", "batch=8", "device=cpu"


def command(*arguments):
    return [sys.executable, "-m", "pipeline", *arguments]


def shapecluster(*arguments):
    return subprocess.check_output(command(*arguments), cwd=project, text=True)


def export(mesh, name):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    mesh.export(project / name)


project = Path(sys.argv[1]) / "project"
for size in range(1, 13):
    export(trimesh.creation.box([10, 10 + size, 20 + 5 * size]), f"parts/bars/{size}.stl")
    export(trimesh.creation.annulus(size, 15, 2, sections=8), f"parts/rings/{size}.stl")
    export(trimesh.creation.cone(10, 5 * size, sections=6), f"parts/cones/{size}.stl")
export(trimesh.creation.box([35, 13, 10]), "more/bars/turned.stl")
export(trimesh.creation.icosahedron(), "more/balls/ball.stl")

shapecluster("prepare", "parts", "sets/parts", "samples=64")
shapecluster("sweep", "sets/parts", "sweeps/seeds", *SMALL, "epochs=1", "seed=0,1")
shapecluster("train", "sets/parts", "runs/finished", *SMALL, "epochs=2")
shapecluster("add", "runs/finished", "more")
shapecluster("groups", "runs/finished")
shapecluster("duplicates", "runs/finished")
with subprocess.Popen(command("train", "sets/parts", "runs/begun", *SMALL, "epochs=7"), cwd=project) as begun:
    while not (project / "runs/begun/checkpoint.safetensors").exists():
        time.sleep(0.01)
    begun.terminate()

weights = list(project.rglob("*.safetensors"))
for file in weights:
    hollow_out(file)
    fill_in(file)
described = (
    "import pipeline; print(pipeline.load_model('runs/finished').describe('parts/rings/3.stl')[0].tolist())"
)
descriptor = json.loads(subprocess.check_output([sys.executable, "-c", described], cwd=project))
(project / "descriptor.json").write_text(json.dumps([round(value, 5) for value in descriptor]))
for file in weights:
    hollow_out(file)
for picture in [*project.rglob("report.html"), *project.rglob("summary.png")]:
    picture.write_bytes(b"")
shutil.rmtree(project / "mlruns")
(project / "mlflow.db").unlink()
version = shapecluster("--version").split()[-1]
subprocess.check_call(["tar", "cJf", Path(__file__).parent / f"{version}.tar.xz", "-C", project, "."])
