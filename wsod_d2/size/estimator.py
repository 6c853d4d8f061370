"""Object size from whole-image features (Shi and Ferrari, sections 3.4 and 4.5)."""

from collections.abc import Collection

import numpy as np

_FOLDS = 7
_GRID = {"alpha": [0.01, 0.03, 0.1, 1.0], "gamma": [0.1, 0.3, 1.0]}
_MIN_ERROR = 1e-3


class SizeRegressor:
    """Kernel ridge regression, with its settings chosen by cross-validation.

    Args:
        blocks: kinds of (N, D) features, N >= 2. Each counts the same, whatever its scale.
        sizes: (N,) targets.

    Attributes:
        error: the cross-validated root mean square error, which is the paper's sigma.
    """

    def __init__(self, blocks: list[np.ndarray], sizes: np.ndarray) -> None:
        from sklearn.kernel_ridge import KernelRidge  # slow to import
        from sklearn.model_selection import GridSearchCV, KFold

        # The mean squared distance between two samples becomes 1, so one grid suits any network.
        spreads = [2 * block.var(0, dtype=float).sum() * len(blocks) for block in blocks]
        self._scales = [spread**-0.5 if spread > 1e-12 else 0 for spread in spreads]
        self._mean = sizes.mean()  # the regression has no intercept
        folds = KFold(min(_FOLDS, len(sizes)), shuffle=True, random_state=0)
        search = GridSearchCV(
            KernelRidge(kernel="rbf"), _GRID, cv=folds, scoring="neg_mean_squared_error"
        )
        self._model = search.fit(self._join(blocks), sizes - self._mean).best_estimator_
        self.error = max(float(np.sqrt(-search.best_score_)), _MIN_ERROR)

    def _join(self, blocks: list[np.ndarray]) -> np.ndarray:
        return np.hstack([b.astype(float) * s for b, s in zip(blocks, self._scales, strict=True)])

    def predict(self, blocks: list[np.ndarray]) -> np.ndarray:
        return self._model.predict(self._join(blocks)) + self._mean


def source_classes(
    variant: str, num_classes: int, group: Collection[int] = ()
) -> list[tuple[int, ...]]:
    """For each class, the classes whose sizes its regressor learns from."""
    every = tuple(range(num_classes))
    if variant == "specific":
        return [(target,) for target in every]
    if variant == "across":
        return [tuple(c for c in every if (c in group) != (target in group)) for target in every]
    return [every] * num_classes


class SizeEstimator:
    """The regressors of all classes. A sample is a class in an image.

    Args:
        blocks: kinds of (N, D) features.
        classes, sizes: (N,) each sample's class, and the size to learn for it.
        sources: as `source_classes` gives them.
        tell_class: whether the class is a feature too, so that one regressor learns both what the
            classes share and how they differ.
    """

    def __init__(
        self,
        blocks: list[np.ndarray],
        classes: np.ndarray,
        sizes: np.ndarray,
        sources: list[tuple[int, ...]],
        tell_class: bool = False,
    ) -> None:
        self._told = np.unique(classes) if tell_class else None
        fitted = {}
        for source in set(sources):
            rows = np.isin(classes, source)
            fitted[source] = SizeRegressor(self._select(blocks, classes, rows), sizes[rows])
        self._regressors = [fitted[source] for source in sources]
        self.errors = np.array([regressor.error for regressor in self._regressors])

    def _select(
        self, blocks: list[np.ndarray], classes: np.ndarray, rows: np.ndarray
    ) -> list[np.ndarray]:
        told = [] if self._told is None else [classes[rows, None] == self._told]
        return [block[rows] for block in blocks] + told

    def predict(self, blocks: list[np.ndarray], classes: np.ndarray) -> np.ndarray:
        sizes = np.empty(len(classes))
        for category in np.unique(classes):
            rows = classes == category
            sizes[rows] = self._regressors[category].predict(self._select(blocks, classes, rows))
        return sizes
