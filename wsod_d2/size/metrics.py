"""How good size estimates are (Shi and Ferrari, sections 4.2 and 4.4)."""

import numpy as np

from wsod_d2.size.curriculum import batch_numbers


def inter_batch_recall(estimates: np.ndarray, truth: np.ndarray, batches: int) -> np.ndarray:
    """Eq. 2: for each k, the share of the true first k batches that the estimated ones hold."""
    estimated, true = (batch_numbers(sizes, batches) for sizes in (estimates, truth))
    return np.array([(estimated[true <= k] <= k).mean() for k in range(batches)])


def size_metrics(estimates: np.ndarray, truth: np.ndarray, batches: int) -> dict[str, float]:
    """One class's metrics. The last batch's recall is always 1, and left out."""
    from scipy.stats import kendalltau  # slow to import

    recalls = inter_batch_recall(estimates, truth, batches)[:-1]
    return {
        "MSE": float(np.mean((estimates - truth) ** 2)),
        "tau": float(np.nan_to_num(kendalltau(estimates, truth).statistic)),  # all tied: no order
        **{f"recall-{k}": float(recall) for k, recall in enumerate(recalls, 1)},
    }
