"""Settings of the folds and the bootstrap. Their seeds are independent of the models' seed."""

from dataclasses import dataclass, field

from askance.core.config.base import Settings


@dataclass(frozen=True, kw_only=True)
class FoldSettings(Settings):
    """The `folds` section of the params.

    Attributes:
        count: The number of cross-validation folds.
        inner_parts: The number of partitions of a training set. One is the validation set.
        seed: The seed of the assignment of items to folds.
    """

    count: int = field(default=5, metadata={"ge": 3})  # cross-fitting holds out two folds
    inner_parts: int = field(default=6, metadata={"ge": 2})
    seed: int = field(default=0, metadata={"ge": 0})


@dataclass(frozen=True, kw_only=True)
class CompareSettings(Settings):
    """The `compare` section of the params.

    Attributes:
        resamples: The number of bootstrap resamples.
        confidence: The confidence level of the intervals.
        margin_bits: A gain that is certainly below this, in bits for each trial, is negligible.
        seed: The seed of the resampling.
    """

    resamples: int = field(default=2000, metadata={"ge": 100})
    confidence: float = field(default=0.95, metadata={"ge": 0.5, "lt": 1})
    margin_bits: float = field(default=0.005, metadata={"ge": 0})
    seed: int = field(default=0, metadata={"ge": 0})
