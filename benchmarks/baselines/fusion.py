"""Collaborative gating in fp32, with a `DataLoader` and a loop over pairs of streams."""

from itertools import pairwise

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from askance.core.config.models import FusionSettings


class BaselineGating(nn.Module):
    """Collaborative gating of streams with the feature counts `sizes`, sized by `settings`."""

    def __init__(self, sizes: dict[str, int], settings: FusionSettings) -> None:
        super().__init__()
        width = settings.shared_size
        self.gated = [i for i, name in enumerate(sizes) if not name.endswith("_context")]
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(size, width), nn.ReLU(), nn.BatchNorm1d(width))
            for size in sizes.values()
        )
        self.relate = nn.Linear(2 * width, settings.projection_size)
        self.attend = nn.Linear(settings.projection_size, width)
        layers: list[nn.Module] = []
        for shape in pairwise([len(self.gated) * width, 3 * width, 2 * width, 512, 128, 2]):
            layers += [nn.Dropout(settings.dropout), nn.Linear(*shape), nn.ReLU()]
        self.head = nn.Sequential(*layers[:-1])

    def forward(self, streams: list[torch.Tensor]) -> torch.Tensor:
        """Return the logits for `streams`, one batch for each entry of `sizes`."""
        hidden = [project(x) for project, x in zip(self.projections, streams, strict=True)]
        outputs = []
        for i in self.gated:
            others = [other for j, other in enumerate(hidden) if j != i] or [hidden[i]]
            pairs = [self.relate(torch.cat([hidden[i], other], dim=1)) for other in others]
            outputs.append(hidden[i] * self.attend(sum(map(torch.sigmoid, pairs))).sigmoid())
        return self.head(torch.cat(outputs, dim=1))


def fit_and_predict(
    streams: dict[str, np.ndarray],
    targets: np.ndarray,
    training_mask: np.ndarray,
    settings: FusionSettings,
    seed: int,
    device: str,
) -> np.ndarray:
    """Fit a `BaselineGating`, and return its predicted classes for the test rows.

    Args:
        streams: Each stream's features, with one row per sample.
        targets: The class index of each row.
        training_mask: A mask that is true for training rows and false for test rows.
        settings: The layer sizes and the optimiser's settings.
        seed: The seed of torch's generator.
        device: The torch device.
    """
    torch.manual_seed(seed)
    scaled = [StandardScaler().fit(x[training_mask]).transform(x) for x in streams.values()]
    rows = TensorDataset(*(torch.from_numpy(x[training_mask]) for x in (*scaled, targets)))
    model = BaselineGating({name: x.shape[1] for name, x in streams.items()}, settings).to(device)
    optimiser = torch.optim.Adam(model.parameters(), settings.learning_rate, settings.betas)
    for _ in range(settings.epochs):
        for *inputs, classes in DataLoader(rows, settings.batch_size, shuffle=True):
            outputs = model([x.to(device) for x in inputs])
            nn.functional.cross_entropy(outputs, classes.to(device)).backward()
            optimiser.step()
            optimiser.zero_grad()
    with torch.inference_mode():
        outputs = model.eval()([torch.from_numpy(x[~training_mask]).to(device) for x in scaled])
    return outputs.argmax(dim=1).cpu().numpy()
