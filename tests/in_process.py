"""The workers' job with the same clusterer, but without Ray or MLflow."""

import torch

from pipeline.clustering.step import pseudo_labels
from pipeline.descriptors.run import RECORD
from pipeline.runtime.assignment import Assignment
from pipeline.runtime.record import record_of
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators.sidecars import on_this_machine
from pipeline.storage import Location
from pipeline.training.team import Team


def train_in_process(dataset, run, settings, cluster=pseudo_labels):
    assignment = Assignment.of(Location.of(run), Dataset.open(dataset), settings)
    assignment = assignment.with_operators(on_this_machine, lambda phase, done, total: None)
    (assignment.run / RECORD).write_json(record_of(assignment, None))
    assignment.carry_out(Team(torch.device("cuda" if settings.device == "cuda" else "cpu")), cluster)
    return assignment.run
