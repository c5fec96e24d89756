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
# What each score says, for a reader of the report who does not know the field.
MEANINGS = {
    "match_error": "How far a match lies from the true point, in hundredths of the size. Lower is better.",
    "match_error_unrefined": "The same for the network's own matches, before they are smoothed.",
    "round_trips": "How often a point that is matched from shape to shape comes back to where it began.",
    "map": "How well a search ranks shapes of the query's class above all others.",
    "map_reranked": "The same when each match's own neighbours count too.",
    "map_encoder": "The same by the network alone, without the atlas, pictures or faces.",
    "svm": "How many test shapes a simple classifier gets right, given the training shapes' labels.",
    "svm_folds": "How many shapes a classifier gets right, given the labels of the other nine tenths.",
    "nearest_neighbour": "How many test shapes have the class of the training shape most like them.",
    "group_accuracy": "How many shapes are in the right group, if each class is paired with one group.",
    "group_nmi": "How much a shape's group tells about its class.",
    "group_ami": "The same, corrected for agreement by chance.",
    "kmeans_accuracy": "How many shapes are in the right group, with as many groups as there are classes.",
    "kmeans_nmi": "How much such a group tells about a shape's class.",
    "kmeans_ami": "The same, corrected for agreement by chance.",
    "copy_top1": "How often a shape that is sampled and turned anew is recognised among all the others.",
    "copy_top1_same_row": "How often a shape that is sampled and turned anew finds itself, and not a copy.",
    "view_agreement": "How steadily two pieces of one shape are put into the same group.",
    "effective_rank": "How many directions the descriptors use. Higher is not better; nearly 1 is a fault.",
}
# What a score may be given for, in the order shown.
SCORED = {
    "trained": "Trained",
    "untrained": "Untrained",
    "pictures": "Image model",
    "faces": "Bag of faces",
    "shape_dna": "Shape-DNA",
    "hks_bag": "Bag of HKS",
    "d2": "D2",
    "wave_kernel": "Wave kernel",
}


def format_score(name: str, value: float) -> str:
    return f"{value if name == 'effective_rank' else 100 * value:.{2 if name in ERRORS else 1}f}"
