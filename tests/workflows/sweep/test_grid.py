import pytest

from pipeline.errors import UserError
from pipeline.workflows.sweep.grid import trials_of


def test_every_combination_is_a_run_and_seeds_vary_slowest(tmp_path):
    (file := tmp_path / "base.yaml").write_text("epochs: 7\nclusters: 5")
    trials = trials_of(file, ["clusters=30,100,30", "pose=aligned", "seed=0,1", "experiment=a,b"])
    assert [(each.settings.seed, each.settings.clusters) for each in trials] == [
        (0, 30),
        (0, 100),
        (1, 30),
        (1, 100),
    ]
    assert {(each.settings.epochs, each.settings.pose, each.settings.experiment) for each in trials} == {
        (7, "aligned", "a,b")
    }
    assert trials[1].name == "clusters-100_seed-0"


def test_a_name_is_one_folder_in_whatever_order_the_keys_come():
    one, other = ["split=../a.csv,none", "seed=0,1"], ["seed=1,0", "split=none,../a.csv"]
    names = {trial.name for trial in trials_of(None, one)}
    assert names == {trial.name for trial in trials_of(None, other)}
    assert len(names) == 4 and not any("/" in name for name in names)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["seed=0"], "Nothing to compare"),
        (["clusters=30,many"], "clusters=many"),
        (["cluster=30,100"], "Did you mean 'clusters'"),
        (["samples=128,256"], "prepared"),
        ([f"{key}={','.join(map(str, range(4, 44)))}" for key in ("seed", "batch")], "1,600 runs"),
    ],
)
def test_a_bad_grid_is_refused_whole(overrides, cause):
    with pytest.raises(UserError, match=cause):
        trials_of(None, overrides)
