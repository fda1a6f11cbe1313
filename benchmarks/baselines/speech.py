"""Whisper's encoder as transformers documents it: fp32, one clip at a time, padded to 30 s."""

import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoModel


class BaselineSpeech:
    """Maps 16 kHz clips to each layer's mean and SD, with the model `name` on `device`."""

    def __init__(self, name: str, device: str) -> None:
        self.preprocessor = AutoFeatureExtractor.from_pretrained(name)
        self.encoder = AutoModel.from_pretrained(name, dtype=torch.float32).get_encoder()
        # The last hidden state is then the last layer's output, like the others.
        self.encoder.layer_norm = torch.nn.Identity()
        self.encoder.to(device).eval()

    @torch.inference_mode()
    def __call__(self, clips: list[np.ndarray]) -> np.ndarray:
        vectors = []
        for samples in clips:
            inputs = self.preprocessor(samples, sampling_rate=16_000, return_tensors="pt")
            features = inputs.input_features.to(self.encoder.device)
            layers = self.encoder(features, output_hidden_states=True).hidden_states[1:]
            states = torch.cat(layers)[:, : len(samples) // 320]
            pooled = torch.cat([states.mean(dim=1), states.std(dim=1, correction=0)], dim=1)
            vectors.append(pooled.cpu().numpy())
        return np.stack(vectors)
