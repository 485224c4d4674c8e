"""One recipe for each shipped model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from greenseg.evaluate.dataset import Example
from greenseg.model_format.model_spec import ModelSpec
from greenseg.train.features.selection import Selector


@dataclass(frozen=True)
class FitResult:
    spec: ModelSpec
    selectors: dict[str, Selector] = field(default_factory=dict)  # for feature-loss curves


class Recipe(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def untrained_spec(self) -> ModelSpec:
        """The model before fitting, which has only its preprocessor and its scales."""

    def fit(self, examples: Sequence[Example], rng: np.random.Generator) -> FitResult: ...
