"""The scores in `metrics.json`, in the order they are shown."""

SCORE_NAMES = {
    "map": "Retrieval mAP",
    "map_reranked": "Retrieval mAP, re-ranked",
    "svm": "Linear SVM accuracy",
    "nearest_neighbour": "Nearest-neighbour accuracy",
    "group_accuracy": "Grouping accuracy",
    "group_nmi": "Grouping NMI",
    "group_ami": "Grouping AMI",
    "copy_top1": "A resampled copy finds its original",
    "view_agreement": "Two crops fall in the same group (AMI)",
    "effective_rank": "Effective rank",
}


def format_score(name: str, value: float) -> str:
    return f"{value if name == 'effective_rank' else 100 * value:.1f}"
