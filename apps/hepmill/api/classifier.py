"""The trained models of one method, as one classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

    from hepmill.learn.models import TrainedModel


@dataclass(frozen=True)
class Classifier:
    """The models of one method at one signal point. :meth:`Results.classifier` loads them.

    Parameters
    ----------
    folds
        The model of each cross-validation fold.
    point
        The values of the scanned parameters, which a parameterised model takes as inputs.

    Examples
    --------
    >>> classifier = results.classifier("750_350", "xgboost")  # doctest: +SKIP
    >>> scores = classifier.score(results.features("zbbjj"))  # doctest: +SKIP
    """

    folds: list[TrainedModel]
    point: Mapping[str, float]

    @property
    def features(self) -> list[str]:
        """The models' inputs, as expressions of columns, without the scanned parameters."""
        return [name for name in self.folds[0].features if name not in self.point]

    def score(self, events: pd.DataFrame | Mapping[str, Any]) -> np.ndarray:
        """Score events with the mean of the folds' models.

        Most folds have been trained on any given event of the run itself, so the scores of those
        events are biased. :attr:`Results.significances` has the out-of-fold results.

        Parameters
        ----------
        events
            A table with the columns that `features` reads, each of shape ``(rows,)`` and in the
            units of the feature files.

        Returns
        -------
        numpy.ndarray
            The mean logit, which is higher for signal, of shape ``(rows,)``.

        Raises
        ------
        InputError
            If `events` lacks a column.
        """
        columns = {**self.point, **{name: np.asarray(events[name]) for name in events}}
        return np.mean([model.score(columns) for model in self.folds], axis=0)
