import gc
import os
import time
from contextlib import closing

import psutil
import pytest

from pipeline.child import Child
from tests.processes import until


def test_one_process_serves_every_call_and_ends_with_its_owner():
    child = Child()
    pid = child.call(60, os.getpid)
    with pytest.raises(ValueError, match="invalid literal"):
        child.call(60, int, "no number")
    assert child.call(60, os.getpid) == pid != os.getpid()
    del child
    gc.collect()
    assert not psutil.pid_exists(pid)


def test_an_idle_child_leaves_and_no_call_is_lost_to_that():
    with closing(Child(idle_seconds=0.02)) as child:
        first = psutil.Process(child.call(60, os.getpid))
        for pause in range(15, 30):
            time.sleep(pause / 1000)
            assert child.call(60, abs, -pause) == pause
        assert not first.is_running()


def test_the_child_works_while_the_parent_does(tmp_path):
    def wait_for_the_child():
        until((tmp_path / "made").exists, 60)

    with closing(Child()) as child:
        child.call(60, os.mkdir, tmp_path / "made", meanwhile=wait_for_the_child)
        with pytest.raises(ZeroDivisionError):
            child.call(60, abs, -1, meanwhile=lambda: 1 / 0)
        assert child.call(60, abs, -2) == 2, "the abandoned call's answer must not reach the next"
