"""Settings of the models and their training. The defaults follow the papers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise, product
from typing import Literal, Self

from askance.core.config.base import FRACTION, Settings, validate_distinct_numbers
from askance.core.config.encoders import pin_default

_PLATEAU_EPOCHS = 5  # as in the code of Predict and Use


@dataclass(frozen=True, kw_only=True)
class SeedSettings(Settings):
    """Settings of a model that is trained once for each of `seed_offsets`."""

    # Far apart, so that two values of `seed` share no repeat.
    seed_offsets: tuple[int, ...] = (0, 100_000, 200_000)

    def __post_init__(self) -> None:
        validate_distinct_numbers("seed_offsets", self.seed_offsets, minimum=0)

    def get_seeds(self, seed: int, repeats: int | None = None) -> list[int]:
        """Return `seed` plus each of the first `repeats` offsets, or all of them if it is None."""
        return [seed + offset for offset in self.seed_offsets[:repeats]]


@dataclass(frozen=True, kw_only=True)
class ProbeSettings(SeedSettings):
    """The `probe` section of the params. A seed draws only inner folds and shuffled controls.

    Attributes:
        curves: Whether to refit with fewer training items and readers, for the report's figure.
    """

    seed_offsets: tuple[int, ...] = (0,)
    curves: bool = True


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(SeedSettings):
    """Settings of the training loop.

    Attributes:
        epochs: The maximum number of epochs.
        patience: Stop after this many epochs without a lower validation loss. If None, no
            validation set is held out and there is no such early stopping.
        batch_size: The number of examples per optimizer step.
        learning_rate: The peak learning rate.
        betas: AdamW's decay rates for its two moment estimates.
        weight_decay: AdamW's weight decay.
        schedule: The learning rate's schedule after the warmup.
        warmup: The fraction of steps over which the learning rate rises.
        dropout: The dropout probability.
    """

    epochs: int = field(metadata={"ge": 1})
    patience: int | None = field(metadata={"ge": 1})
    batch_size: int = field(metadata={"ge": 1})
    learning_rate: float = field(metadata={"gt": 0})
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = field(default=0.01, metadata={"ge": 0})
    schedule: Literal["constant", "linear"] = "constant"
    warmup: float = field(default=0.0, metadata=FRACTION)
    dropout: float = field(metadata=FRACTION)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 <= beta < 1 for beta in self.betas):
            raise ValueError(f"betas must be at least 0 and less than 1; got {list(self.betas)}")

    def has_converged(self, training_losses: Sequence[float]) -> bool:
        """Return whether `training_losses`, one for each finished epoch, end the training."""
        return False


@dataclass(frozen=True, kw_only=True)
class GazePredictorSettings(TrainingSettings):
    """The `gaze_predictor` section of the params.

    Attributes:
        model: The regressor.
        over_length: Whether to fit the residuals of a linear regression on word count.
        net_per_measure: Whether to train one network per gaze measure.
        hidden_sizes: The widths of the feed-forward network's hidden layers.
    """

    model: Literal["ffnn", "cnn", "svm", "ridge", "length"] = "ffnn"
    over_length: bool = True
    net_per_measure: bool = False
    hidden_sizes: tuple[int, ...] = (512, 512, 256, 128)
    epochs: int = 200
    patience: int | None = 5
    batch_size: int = 64
    learning_rate: float = 0.0005
    dropout: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.hidden_sizes, default=1) < 1:
            raise ValueError(f"hidden_sizes must be at least 1; got {list(self.hidden_sizes)}")


@dataclass(frozen=True, kw_only=True)
class SearchSpace(Settings):
    """Grid search values for the `FusionSettings` of the same names. Empty means not searched."""

    dropout: tuple[float, ...] = ()
    input_dropout: tuple[float, ...] = ()
    learning_rate: tuple[float, ...] = ()
    batch_size: tuple[int, ...] = ()
    shared_size: tuple[int, ...] = ()
    projection_size: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FusionSettings(TrainingSettings):
    """The `fusion` section of the params.

    Attributes:
        search: The grid to search.
        shared_size: The width that every stream is projected to.
        projection_size: The width of the relation between two streams.
        gate: The gate's activation function.
        input_dropout: The dropout probability of the input features.
        scaling: The feature scaler.
        loss_tolerance: A smaller change in training loss counts as a plateau. None disables this.
        test_dropout: Whether dropout stays active during prediction.
    """

    search: SearchSpace = field(default_factory=SearchSpace)
    shared_size: int = field(default=1024, metadata={"ge": 1})
    projection_size: int = field(default=256, metadata={"ge": 1})
    gate: Literal["sigmoid", "softmax"] = "sigmoid"
    input_dropout: float = field(default=0.0, metadata=FRACTION)
    # The next three settings reproduce the authors' code.
    scaling: Literal["standard", "max_abs"] = "standard"
    loss_tolerance: float | None = field(default=None, metadata={"ge": 0})
    test_dropout: bool = False
    epochs: int = 500
    patience: int | None = 10
    # Batch sizes are equalized, and batch normalization needs two items per batch.
    batch_size: int = field(default=256, metadata={"ge": 3})
    learning_rate: float = 0.001
    betas: tuple[float, float] = (0.5, 0.99)
    dropout: float = 0.3

    def has_converged(self, training_losses: Sequence[float]) -> bool:
        """Return whether the last plateau in `training_losses` began five or more epochs ago."""
        is_flat = [
            abs(after - before) < (self.loss_tolerance or 0)
            for before, after in pairwise(training_losses)
        ]
        epochs_since_start = [
            len(is_flat) - index
            for index, (before, after) in enumerate(pairwise([False, *is_flat]))
            if after and not before
        ]
        return bool(epochs_since_start) and epochs_since_start[-1] >= _PLATEAU_EPOCHS

    def list_candidates(self) -> list[Self]:
        """Return a copy of these settings for each point of the grid `search`."""
        grid = {name: values for name, values in asdict(self.search).items() if values}
        return [
            replace(self, search=SearchSpace(), **dict(zip(grid, values, strict=True)))
            for values in product(*grid.values())
        ]


@dataclass(frozen=True, kw_only=True)
class ClassicalSettings(TrainingSettings):
    """The `classical` section of the params.

    Attributes:
        embeddings: The model whose word embeddings the CNN uses.
        filters: The number of convolution filters per width.
        widths: The widths of the convolution kernels.
        hidden_size: The width of the hidden layer of `mlp` and of the CNN's head.
    """

    embeddings: str = pin_default("google-bert/bert-base-uncased")
    filters: int = field(default=64, metadata={"ge": 1})
    widths: tuple[int, ...] = (3, 4, 5)
    hidden_size: int = field(default=128, metadata={"ge": 1})
    epochs: int = 30
    patience: int | None = 3
    batch_size: int = 32
    learning_rate: float = 0.002
    dropout: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.widths, default=0) < 1:
            raise ValueError(f"widths must be one or more numbers from 1; got {list(self.widths)}")


@dataclass(frozen=True, kw_only=True)
class PlmAsSettings(TrainingSettings):
    """The `plm_as` section of the params.

    Attributes:
        encoder: A Hugging Face model name or a local directory.
        trained_layers: The number of top encoder layers to fine-tune. None fine-tunes all of them
            and the embeddings.
    """

    encoder: str = pin_default("google-bert/bert-base-uncased")
    trained_layers: int | None = field(default=None, metadata={"ge": 0})
    epochs: int = 20
    patience: int | None = None
    batch_size: int = 16
    learning_rate: float = 0.0002
    schedule: Literal["constant", "linear"] = "linear"
    warmup: float = 0.1
    dropout: float = 0.1


@dataclass(frozen=True, kw_only=True)
class GazeEncoderSettings(PlmAsSettings):
    """The `gaze_encoder` section of the params, for gaze predictors that fine-tune an encoder.

    Attributes:
        adapter_size: The bottleneck width of the adapters.
        adapter_learning_rate: The learning rate when adapters are trained.
    """

    encoder: str = pin_default("FacebookAI/roberta-base")
    epochs: int = 5
    learning_rate: float = 0.00002
    adapter_size: int = field(default=48, metadata={"ge": 1})
    adapter_learning_rate: float = field(default=0.0005, metadata={"gt": 0})


@dataclass(frozen=True, kw_only=True)
class MultitaskSettings(Settings):
    """The `multitask` section of the params. `gaze_weight` scales the auxiliary gaze loss."""

    gaze_weight: float = field(default=1.0, metadata={"ge": 0})


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(TrainingSettings):
    """The `generator` section of the params, for the scanpath generator.

    Attributes:
        corpora: The corpora whose scanpaths train it.
        encoder: The model that encodes the words.
        hidden_size: The width of the hidden state.
        samples: The number of scanpaths per text that `plm_as:generated` reads.
    """

    corpora: tuple[str, ...] = ()
    encoder: str = pin_default("google-bert/bert-base-uncased")
    hidden_size: int = field(default=64, metadata={"ge": 1})
    samples: int = field(default=7, metadata={"ge": 1})
    seed_offsets: tuple[int, ...] = (0,)
    epochs: int = 6
    patience: int | None = None
    batch_size: int = 16
    learning_rate: float = 0.003
    schedule: Literal["constant", "linear"] = "linear"
    warmup: float = 0.05
    dropout: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.corpora)) < len(self.corpora):
            raise ValueError(f"corpora must not contain duplicates; got {list(self.corpora)}")


@dataclass(frozen=True, kw_only=True)
class BestSettings(SeedSettings):
    """The `best` section: its candidates besides the study's features and predicted gaze.

    Attributes:
        encoders: Additional text encoders.
        judges: NLI models, which score each text against each hypothesis of its label.
        hypotheses: For each label, a hypothesis sentence by class.
        speech_encoders: The speech encoders for systems that read audio.
        speech_layers: The layers to pool. Each one that an encoder has is a candidate.
    """

    encoders: tuple[str, ...] = (pin_default("sentence-transformers/all-mpnet-base-v2"),)
    judges: tuple[str, ...] = (
        pin_default("facebook/bart-large-mnli"),
        pin_default("FacebookAI/roberta-large-mnli"),
    )
    hypotheses: dict[str, dict[str, str]] = field(
        default_factory=lambda: {
            "sarcasm": {"sarcastic": "B is being sarcastic."},
            "sentiment": {"positive": "The writer feels positive about it."},
        }
    )
    speech_encoders: tuple[str, ...] = (
        pin_default("openai/whisper-base"),
        pin_default("openai/whisper-small"),
    )
    speech_layers: tuple[int, ...] = (1, 2, 4, 6, 9, 12)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_distinct_numbers("speech_layers", self.speech_layers)
