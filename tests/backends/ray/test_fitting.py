from pipeline.backends.ray.fitting import fit
from pipeline.config import Settings
from pipeline.storage import Location
from pipeline.tasks.run_spec import RunSpec


def test_a_failed_shortcut_gives_way_to_plain_training_in_new_workers(
    ray_up, parts_dataset, tmp_path, caplog
):
    run = Location.of(tmp_path)
    fit(RunSpec.of(run, parts_dataset, Settings(restarts=0)), "tests.own_code:fail_unless_plain")

    assert (run / "auto").read_json() != (run / "never").read_json()
    assert "The graph broke. Going on with accelerate=never" in caplog.text
