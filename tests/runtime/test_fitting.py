import os

from pipeline.config import Settings
from pipeline.errors import ShortcutFailed
from pipeline.runtime.assignment import Assignment
from pipeline.runtime.fitting import fit
from pipeline.storage import Location


def test_a_failed_shortcut_gives_way_to_plain_training_in_new_workers(
    ray_up, parts_dataset, tmp_path, caplog
):
    class Failing(Assignment):
        def carry_out(self, team, cluster):
            (self.run / self.settings.accelerate).write_json(os.getpid())
            if self.settings.accelerate != "never":
                raise ShortcutFailed("The graph broke.")

    run = Location.of(tmp_path)
    fit(Failing.of(run, parts_dataset, Settings(restarts=0)))

    assert (run / "auto").read_json() != (run / "never").read_json()
    assert "The graph broke. Going on with accelerate=never" in caplog.text
