"""Green learning's building blocks, each with `fit` and `transform`. Needs the `train` extra."""

from greenseg.train.features.dft import DFT
from greenseg.train.features.lnt import LNT
from greenseg.train.features.rft import RFT
from greenseg.train.features.saab import Saab

__all__ = ["DFT", "LNT", "RFT", "Saab"]
