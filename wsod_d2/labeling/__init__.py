"""Seeds, priors and labels. Tensors in and tensors out, with no config and no I/O."""

from wsod_d2.labeling.assignment import Labels, assign_labels, sample_proposals
from wsod_d2.labeling.priors import context_prior, size_prior
from wsod_d2.labeling.seeds import Seeds, best_proposals, top_seeds

__all__ = [
    "Labels",
    "Seeds",
    "assign_labels",
    "best_proposals",
    "context_prior",
    "sample_proposals",
    "size_prior",
    "top_seeds",
]
