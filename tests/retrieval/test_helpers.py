import os
import shutil
from contextlib import closing

import pipeline
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.helpers import Helpers


def process_of(measures, items):
    return os.getpid(), list(items)


def test_each_idle_helper_takes_a_share(trained_run):
    measures = Collection.open(trained_run).matcher.measures
    with closing(Helpers(2)) as helpers:
        shares = helpers.share(range(7), measures, lambda items: process_of(None, items), process_of)
    assert [items for _, items in shares] == [[0, 3, 6], [1, 4], [2, 5]]
    assert len({process for process, _ in shares}) == 3


def test_helpers_change_no_answer_even_if_they_cannot_open_the_run(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    collection, rows = Collection.open(run), range(0, 96, 12)
    alone = collection.search(rows, 15)
    for is_outdated in (False, True):
        if is_outdated:
            pipeline.remove(run, alone[0].matches[0].id)
        with closing(Helpers(1)) as collection.matcher.helpers:
            assert collection.search(rows, 15) == alone
