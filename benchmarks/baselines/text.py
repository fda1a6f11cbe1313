"""BART's encoder in fp32, one text at a time."""

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer


class BaselineText:
    """Maps texts to the mean of the last 4 layers of the model `name`, on `device`."""

    def __init__(self, name: str, device: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModel.from_pretrained(name, dtype=torch.float32)
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        self.encoder = encoder.to(device).eval()

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> np.ndarray:
        vectors = []
        for text in texts:
            inputs = self.tokenizer(text, return_tensors="pt").to(self.encoder.device)
            layers = self.encoder(**inputs, output_hidden_states=True).hidden_states[1:][-4:]
            vectors.append(torch.cat(layers).mean(dim=(0, 1)).cpu().numpy())
        return np.stack(vectors)
