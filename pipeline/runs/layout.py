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
    """Tells whether training has finished, which `metrics.json` marks by being written last."""
    return (run / METRICS).exists()


def has_begun(run: Location) -> bool:
    """Tells whether the folder holds work to resume."""
    return is_trained(run) or (run / CHECKPOINT).exists()
