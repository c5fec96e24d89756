"""`sweep`, then `ui`, by the command line."""

import csv
import os
import re
import signal

import psutil
import pytest

from tests.processes import TINY, epochs_done, refused, shapecluster, tracked_runs

GOOD = ("clusters-3", "clusters-6")


@pytest.mark.cluster
def test_a_sweep_resumes_spares_the_rest_of_a_failure_and_shows_in_the_ui(tiny_dataset, tmp_path):
    out, store = tmp_path / "out", f"sqlite:///{tmp_path}/mlflow.db"
    command = "sweep", tiny_dataset, out, *TINY, "epochs=12", "checkpoint_seconds=0", "clusters=3,999,6"

    with shapecluster(*command, cwd=tmp_path) as sweep:
        sweep.reach(lambda: epochs_done(out / GOOD[0]) >= 1)
        sweep.family()
        os.killpg(sweep.process.pid, signal.SIGINT)
        assert sweep.wait(60) == 130 and not sweep.family() and "Traceback" not in sweep.output
    begun = {entry.info.run_id: entry.info.status for entry in tracked_runs(store)[1]}
    assert set(begun.values()) == {"KILLED"}
    assert "epochs=12, not 2" in refused(shapecluster(*command, "epochs=2", cwd=tmp_path))

    output = refused(shapecluster(*command, cwd=tmp_path))
    assert "clusters-999: clusters=999 is more than" in output and "Recommended without labels" in output
    client, entries = tracked_runs(store)
    named = {entry.info.run_name: entry for entry in entries}
    parent = named.pop("out")
    assert len(entries) == 3 and begun.keys() <= {entry.info.run_id for entry in entries}
    assert {
        name: (entry.info.status, entry.data.tags["mlflow.parentRunId"]) for name, entry in named.items()
    } == dict.fromkeys(GOOD, ("FINISHED", parent.info.run_id))
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} == {"summary.csv", "summary.png"}
    assert "clusters-999" in parent.data.tags["mlflow.note.content"]
    for row in csv.DictReader((out / "summary.csv").read_text().splitlines()):
        assert float(row["map"]) == named[f"clusters-{row['clusters']}"].data.metrics["map"]
        assert (row["recommended"] == "True") == (
            parent.data.tags["recommended"] == f"clusters={row['clusters']}"
        )

    with shapecluster("ui", "--port=0", cwd=tmp_path) as ui:
        ui.reach(lambda: "UI is at" in ui.output, pause=0.3)
        assert len(tracked_runs(re.search(r"http://[^/]+", ui.output)[0])[1]) == 3
        ours = {process.pid for process in ui.family()}
        assert {link.laddr.ip for link in psutil.net_connections() if link.pid in ours} == {"127.0.0.1"}
        ui.process.terminate()
        assert ui.wait(30) == 0 and not ui.family()


def test_ui_makes_no_store_where_there_is_none(tmp_path):
    assert "There is no" in refused(shapecluster("ui", cwd=tmp_path))
    assert not list(tmp_path.iterdir())
