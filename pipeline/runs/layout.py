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
ADDED = "added"  # The geometry of the shapes that came after training.
COLLECTION = "collection"  # The state that goes with each version of `descriptors.parquet`.
GROUPS, PAIRS = "groups.parquet", "pairs.parquet"  # Both lie in a state's folder.
TRAINED = "trained.parquet"  # It lies in `COLLECTION`, and holds the ids, labels and splits of training.
ATTRIBUTES = "attributes.parquet"
GROUPS_CSV, DUPLICATES_CSV = "groups.csv", "duplicates.csv"
CONTAINED_CSV = "contained.csv"
FILTERED_GROUPS_CSV, FILTERED_DUPLICATES_CSV = "groups-filtered.csv", "duplicates-filtered.csv"


def state_folder(run: Location, version: int) -> Location:
    return run / COLLECTION / f"{version:06d}"


def is_trained(run: Location) -> bool:
    """Tells whether training has finished, which `metrics.json` marks by being written last."""
    return (run / METRICS).exists()


def has_begun(run: Location) -> bool:
    """Tells whether the folder holds work to resume."""
    return is_trained(run) or (run / CHECKPOINT).exists()
