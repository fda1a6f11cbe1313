"""A ResNet in fp32, one frame at a time."""

import numpy as np
import torch
from transformers import AutoModel


class BaselineResNet:
    """Maps a clip's frames to their mean pooled vector, with the model `name` on `device`."""

    def __init__(self, name: str, device: str) -> None:
        self.model = AutoModel.from_pretrained(name, dtype=torch.float32).to(device).eval()

    @torch.inference_mode()
    def __call__(self, frames: np.ndarray) -> np.ndarray:
        pooled = [
            self.model(torch.from_numpy(frame)[None].to(self.model.device)).pooler_output.flatten()
            for frame in frames
        ]
        return torch.stack(pooled).mean(dim=0).cpu().numpy()
