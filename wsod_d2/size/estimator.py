"""Object size from whole-image features (Shi and Ferrari, section 3.4)."""

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import normalize

_FOLDS = 7
_GRID = {"alpha": [0.01, 0.1, 1.0], "gamma": [0.1, 0.5, 2.0]}


class SizeEstimator:
    """Kernel ridge regression for one class, with its settings chosen by cross-validation.

    Args:
        features: (N, D) whole-image features, N >= 2.
        sizes: (N,) size of the largest object of the class in each image.

    Attributes:
        error: the cross-validated root mean square error, which is the paper's sigma.
    """

    def __init__(self, features: np.ndarray, sizes: np.ndarray) -> None:
        self._mean = sizes.mean()  # the regression has no intercept
        folds = KFold(min(_FOLDS, len(sizes)), shuffle=True, random_state=0)
        search = GridSearchCV(
            KernelRidge(kernel="rbf"), _GRID, cv=folds, scoring="neg_mean_squared_error"
        )
        self._model = search.fit(normalize(features), sizes - self._mean).best_estimator_
        self.error = float(np.sqrt(-search.best_score_))

    def predict(self, features: np.ndarray) -> np.ndarray:
        return (self._model.predict(normalize(features)) + self._mean).clip(0, 1)
