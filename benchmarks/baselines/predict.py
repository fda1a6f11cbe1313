"""An exported `best` without askance: each model in fp32 in transformers, one text at a time."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer, logging

from benchmarks.baselines.text import BaselineText

logging.set_verbosity_error()
logging.disable_progress_bar()


class BaselineStack:
    """Maps a text to class probabilities with the model exported to `directory`, on `device`."""

    def __init__(self, directory: str, device: str) -> None:
        metadata = json.loads(Path(directory, "model.json").read_text())
        self.arrays = load_file(Path(directory, "weights.safetensors"))
        candidates = metadata["candidates"]
        [self.hypothesis] = candidates["hypotheses"].values()
        self.encoders = {"text": BaselineText(metadata["features"]["text"]["encoder"], device)}
        for name in _strip_revisions(candidates["encoders"]):
            self.encoders[name] = BaselineText(name, device)
        self.nli_models = {}
        for name in _strip_revisions(candidates["judges"]):
            model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
            self.nli_models[name] = AutoTokenizer.from_pretrained(name), model.to(device)

    @torch.inference_mode()
    def __call__(self, text: str) -> np.ndarray:
        vectors = {name: encoder([text])[0] for name, encoder in self.encoders.items()}
        for name, (tokenizer, model) in self.nli_models.items():
            inputs = tokenizer(text, self.hypothesis, return_tensors="pt").to(model.device)
            output = model(**inputs, output_hidden_states=True)
            is_seq2seq = model.config.is_encoder_decoder
            layers = torch.cat(output.decoder_hidden_states if is_seq2seq else output.hidden_states)
            vectors[f"{name} decision"] = layers[-1, -1 if is_seq2seq else 0].cpu().numpy()
            vectors[f"{name} tokens"] = layers[1:][-4:].mean(dim=(0, 1)).cpu().numpy()
        logits = np.zeros(2)
        for name, vector in vectors.items():
            mean, sd = self.arrays[f"{name}/scale"]
            logits += ((vector - mean) / sd).clip(-6, 6) @ self.arrays[f"{name}/weights"]
        return np.exp(logits) / np.exp(logits).sum()


def _strip_revisions(pinned_names: list[str]) -> list[str]:
    return [name.partition("@")[0] for name in pinned_names]
