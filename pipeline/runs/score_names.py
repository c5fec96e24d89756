"""The scores in `metrics.json`, in the order they are shown."""

from typing import Any

Scores = dict[str, dict[str, Any]]  # By the name of the score, then by what it is given for.

# Mean geodesic errors: the only scores of which less is better.
ERRORS = {"match_error": "Geodesic error", "match_error_unrefined": "Geodesic error, before refinement"}
CURVE = "match_curve"  # Lists: each `error`, and for all that was scored the share of matches within it.
SCORE_NAMES = ERRORS | {
    "round_trips": "Points that return by way of two other shapes",
    "map": "Retrieval mAP",
    "map_reranked": "Retrieval mAP, re-ranked",
    "map_encoder": "Retrieval mAP without the atlas",
    "svm": "Linear SVM accuracy",
    "svm_folds": "SVM accuracy, 10-fold",
    "nearest_neighbour": "Nearest-neighbour accuracy",
    "group_accuracy": "Grouping accuracy",
    "group_nmi": "Grouping NMI",
    "group_ami": "Grouping AMI",
    "kmeans_accuracy": "k-means, told how many classes: accuracy",
    "kmeans_nmi": "k-means, told how many classes: NMI",
    "kmeans_ami": "k-means, told how many classes: AMI",
    "copy_top1": "A resampled copy finds its original",
    "copy_top1_same_row": "A resampled copy finds its original, not a twin",  # Only in runs up to 0.3.0.
    "view_agreement": "Two crops fall in the same group (AMI)",
    "effective_rank": "Effective rank",
}
# What a score may be given for, in the order shown.
SCORED = {
    "trained": "Trained",
    "untrained": "Untrained",
    "shape_dna": "Shape-DNA",
    "hks_bag": "Bag of HKS",
    "d2": "D2",
    "wave_kernel": "Wave kernel",
}


def format_score(name: str, value: float) -> str:
    return f"{value if name == 'effective_rank' else 100 * value:.{2 if name in ERRORS else 1}f}"
