"""Tiny speech encoders with random weights."""

import torch
import transformers


def save_random_wav2vec2(directory, model_type, **options):
    """Save a `model_type` encoder with the config `options` to `directory`, and return its path."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type,
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=(16,) * 7,
        initializer_range=0.2,
        **options,
    )
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    return str(directory)
