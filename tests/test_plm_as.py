import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from askance.core.errors import AskanceError
from askance.features.pretrained import Checkpoint
from askance.features.tokenization import tokenize_words
from askance.models.nn.encoder import SplitEncoder
from askance.models.nn.plm_as import PlmAs
from askance.models.nn.scanpath_gru import ScanpathGru, Scanpaths
from tests.helpers import BART, ROBERTA, TINY_BERT

TEXTS = {
    "a": ["What", "an", "unforgettably", "dull", "evening!"],
    "b": ["Fine."],
    "c": ["I", "simply", "adore", "waiting", "for", "the", "bus", "in", "the", "rain"],
}


@pytest.fixture(scope="module")
def bert():
    return Checkpoint.resolve(TINY_BERT)


@pytest.fixture(params=["_run_stepwise", "_run_packed"])
def _gru_implementation(request, monkeypatch):
    """Run with the CPU implementation, and with the GPU implementation."""
    monkeypatch.setattr(ScanpathGru, "_run_stepwise", getattr(ScanpathGru, request.param))


@pytest.mark.usefixtures("_gru_implementation")
@pytest.mark.parametrize("class_count", [2, 3])
def test_outputs_and_gradients_match_reference_gru(bert, fp32, class_count):
    """The reference encodes the text again for each reader, gathers, and calls nn.GRU."""
    torch.manual_seed(0)
    rng = np.random.default_rng(class_count)
    texts = tokenize_words(bert.load_tokenizer(), TEXTS)
    text_of_row = np.array([0, 0, 0, 1, 2, 2])
    paths = [
        texts[text].map_to_tokens(rng.integers(len(texts[text].tokens_of_word), size=length))
        for text, length in zip(text_of_row, [5, 12, 1, 3, 12, 7], strict=True)
    ]
    targets = torch.tensor(rng.integers(class_count, size=len(paths)))

    split = SplitEncoder(bert, None, [text.ids for text in texts], fp32)
    model = PlmAs(split.copy_trained_layers(), 128, class_count, 0.1, use_scanpaths=True)
    model.double().eval()
    ids, packing = split.get_inputs([0, 1, 2])
    scanpaths = Scanpaths.pack(paths, packing.starts[text_of_row], fp32)
    outputs = model(ids, packing, scanpaths)
    nn.functional.cross_entropy(outputs, targets).backward()

    encoder, gru = bert.load_model().double(), nn.GRU(128, 128).double()
    gru.load_state_dict(model.reader.gru.state_dict())
    classifier = nn.Linear(128, class_count).double()
    classifier.load_state_dict(model.classifier[1].state_dict())
    hidden = [encoder(torch.tensor([texts[t].ids])).last_hidden_state[0] for t in text_of_row]
    gathered = [tokens[path] for tokens, path in zip(hidden, paths, strict=True)]
    start = torch.stack([tokens[0] for tokens in hidden])[None]
    expected_outputs = classifier(gru(pack_sequence(gathered, enforce_sorted=False), start)[1][0])
    nn.functional.cross_entropy(expected_outputs, targets).backward()

    torch.testing.assert_close(outputs, expected_outputs)
    reference = nn.ModuleList([encoder.embeddings, encoder.encoder, classifier, gru])
    embedding_gradient, *other_gradients = (parameter.grad for parameter in reference.parameters())
    expected = [embedding_gradient[split.vocabulary], *other_gradients]
    for parameter, gradient in zip(model.parameters(), expected, strict=True):
        torch.testing.assert_close(parameter.grad, gradient, atol=1e-10, rtol=1e-7)
    assert model.encoder.embeddings.word_embeddings.weight.grad.abs().max() > 1e-4


def test_bf16_gradients_of_long_scanpath_approximate_fp32(fp32):
    torch.manual_seed(0)
    gru, hidden = ScanpathGru(64), torch.randn(20, 64, requires_grad=True)
    paths = [np.random.default_rng(n).integers(20, size=n) for n in (200, 150, 3)]
    scanpaths, gradients = Scanpaths.pack(paths, np.zeros(3, int), fp32), []
    for use_bf16 in (False, True):
        with torch.autocast("cpu", enabled=use_bf16):
            loss = gru(hidden, scanpaths).square().sum()
        gradients.append(torch.autograd.grad(loss, [hidden, *gru.parameters()]))
    for exact, rounded in zip(*gradients, strict=True):
        assert 0 < (rounded - exact).norm() / exact.norm() < 0.02


@pytest.mark.usefixtures("_gru_implementation")
@pytest.mark.parametrize("other", [[], [1, 2]])
def test_empty_scanpath_returns_first_token_state(fp32, other):
    hidden = torch.randn(6, 4)
    paths = [np.array([], int), np.array(other, int)]
    states = ScanpathGru(4)(hidden, Scanpaths.pack(paths, np.array([3, 0]), fp32))
    assert torch.equal(states[0], hidden[3])


@pytest.mark.parametrize(
    ("name", "trained_layers"),
    [
        *((TINY_BERT, layers) for layers in (0, 1, 2, None)),
        pytest.param(ROBERTA, 2, marks=pytest.mark.slow),
        pytest.param(ROBERTA, None, marks=pytest.mark.slow),
    ],
)
def test_split_encoder_matches_full_model(fp32, name, trained_layers):
    checkpoint = Checkpoint.resolve(name)
    tokens = [text.ids for text in tokenize_words(checkpoint.load_tokenizer(), TEXTS)]
    split = SplitEncoder(checkpoint, trained_layers, tokens, fp32)
    layers, full_model = split.copy_trained_layers(), checkpoint.load_model()
    assert len(layers.layers) == (
        len(full_model.encoder.layer) if trained_layers is None else trained_layers
    )
    inputs, packing = split.get_inputs([0, 1, 2])
    outputs = packing.split(layers(inputs, packing))
    first_tokens = layers(inputs, packing, first_tokens_only=True)
    torch.testing.assert_close(first_tokens, torch.stack([hidden[0] for hidden in outputs]))
    for ids, hidden in zip(tokens, outputs, strict=True):
        expected = full_model(torch.tensor([ids])).last_hidden_state[0]
        torch.testing.assert_close(hidden, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_packed_texts_do_not_attend_to_each_other(bert, fp32, seed):
    rng = np.random.default_rng(seed)
    lengths = [30, *rng.integers(1, 20, size=12)]
    tokens = [rng.integers(1000, 5000, size=length).tolist() for length in lengths]
    split = SplitEncoder(bert, None, tokens, fp32)
    layers, texts = split.copy_trained_layers(), rng.permutation(len(tokens)).tolist()
    inputs, packing = split.get_inputs(texts)
    assert len(packing.text_of_slot) < 8
    unpacked = [layers(*split.get_inputs([text]))[: lengths[text]] for text in texts]
    torch.testing.assert_close(
        packing.split(layers(inputs, packing)), unpacked, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("name", [TINY_BERT, BART])
def test_subwords_align_with_words(name):
    tokenizer = Checkpoint.resolve(name).load_tokenizer()
    words = ["unforgettably", "dull...", "(a)", "don't", "中", "x"]
    (text,) = tokenize_words(tokenizer, {"a": words})
    pieces = [tokenizer.decode([text.ids[t] for t in tokens]) for tokens in text.tokens_of_word]
    assert [piece.replace(" ", "") for piece in pieces] == words
    assert text.map_to_tokens(np.arange(len(words))).tolist() == list(range(1, len(text.ids) - 1))


def test_invalid_encoder_arguments_are_rejected(bert, fp32):
    with pytest.raises(AskanceError, match=r"512 tokens.*: long"):
        tokenize_words(bert.load_tokenizer(), {"short": ["a"], "long": ["a"] * 511})
    with pytest.raises(AskanceError, match=r"at most 2 .*; got 3"):
        SplitEncoder(bert, 3, [[101, 102]], fp32)
    with pytest.raises(AskanceError, match=r"model_type must be one of .*; got bart"):
        SplitEncoder(Checkpoint.resolve(BART), 1, [[0, 2]], fp32)
