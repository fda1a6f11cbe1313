"""The benchmarks' encoders: pretrained, or the same architecture with random weights."""

from typing import Any

import torch
import transformers

from benchmarks.benchmark import Options
from benchmarks.inputs import WORDS


def get_bart_large(options: Options) -> tuple[str, str]:
    """Return BART-large's description, and the name or directory to load, for `options`."""
    if not (options.random_weights or options.toy):
        return "bart-large-mnli", "facebook/bart-large-mnli"
    config = transformers.BartConfig(decoder_layers=0)
    if options.toy:
        config.update({"d_model": 64, "encoder_layers": 4, "encoder_ffn_dim": 128})
    return _describe_encoder("BART-large", options), _save_text_encoder(config, options)


def get_bert_base(options: Options) -> tuple[str, str]:
    """Return BERT-base's description, and the name or directory to load, for `options`."""
    if not (options.random_weights or options.toy):
        return "BERT-base", "google-bert/bert-base-uncased"
    config = transformers.BertConfig()
    if options.toy:
        config.update({"hidden_size": 48, "num_hidden_layers": 4, "intermediate_size": 96})
    return _describe_encoder("BERT-base", options), _save_text_encoder(config, options)


def get_small_bert(options: Options) -> tuple[str, str]:
    """Return a two-layer BERT's description, and the name or directory to load, for `options`."""
    if not options.random_weights:
        return "a two-layer BERT", "google/bert_uncased_L-2_H-128_A-2"
    config = transformers.BertConfig(
        hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=512
    )
    return "a two-layer BERT with random weights", _save_text_encoder(config, options)


def get_resnet_152(options: Options) -> tuple[str, str]:
    """Save a ResNet-152 with random weights for `options`. Return its description and directory."""
    torch.manual_seed(0)
    depths = [1, 1, 1, 1] if options.toy else [3, 8, 36, 3]
    model = transformers.ResNetModel(transformers.ResNetConfig(depths=depths))
    # As in a trained network, each block changes its input a little and values stay near 1.
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            if name.endswith(".layer.2.normalization"):
                torch.nn.init.constant_(module.weight, 0.1)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    model.save_pretrained(directory := options.scratch_directory / "encoder")
    return _describe_encoder("ResNet-152", options), str(directory)


def get_whisper_base(options: Options) -> tuple[str, str]:
    """Return the encoder's description, and the name or directory to load, for `options`."""
    if not (options.random_weights or options.toy):
        return "whisper-base", "openai/whisper-base"
    width, layer_count = (32, 2) if options.toy else (512, 6)
    config = transformers.WhisperConfig(
        d_model=width,
        encoder_layers=layer_count,
        encoder_attention_heads=8,
        encoder_ffn_dim=4 * width,
        decoder_layers=0,
    )
    torch.manual_seed(0)
    directory = options.scratch_directory / "encoder"
    transformers.WhisperModel(config).save_pretrained(directory)
    transformers.WhisperFeatureExtractor().save_pretrained(directory)
    return _describe_encoder("whisper-base", options), str(directory)


def _describe_encoder(architecture: str, options: Options) -> str:
    return "a toy encoder" if options.toy else f"{architecture} with random weights"


def _save_text_encoder(config: Any, options: Options) -> str:
    torch.manual_seed(0)
    directory = options.scratch_directory / "encoder"
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    return str(directory)


def count_layer_flop(width: int, inner_width: int, lengths: list[int]) -> float:
    """Return the FLOP count of one transformer layer's forward pass.

    Args:
        width: The hidden size.
        inner_width: The size of the feed-forward layer.
        lengths: The token count of each sequence.
    """
    weights = 4 * width**2 + 2 * width * inner_width
    return sum(2.0 * weights * length + 4 * width * length**2 for length in lengths)
