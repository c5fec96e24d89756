"""The names of what a run's folder holds."""

from pipeline.storage import Location

DATASET = "dataset"
MODEL = "model"
DESCRIPTORS = "descriptors.parquet"
METRICS = "metrics.json"
BASELINES = "baselines.json"
REPORT = "report.html"
INDEX = "index"
CHECKPOINT = "checkpoint.safetensors"
PROGRESS = "progress.json"


def is_trained(run: Location) -> bool:
    """`metrics.json` is the last file that training writes."""
    return (run / METRICS).exists()


def has_begun(run: Location) -> bool:
    """Whether the folder holds work to go on from."""
    return is_trained(run) or (run / CHECKPOINT).exists()
