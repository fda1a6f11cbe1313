"""Loading and running pretrained models leaves the caller's process unchanged."""

import logging
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from huggingface_hub.utils import are_progress_bars_disabled
from huggingface_hub.utils.tqdm import progress_bar_states
from transformers.utils.logging import EmptyTqdm, tqdm

from askance.core.config.features import TextSettings
from askance.core.errors import AskanceError
from askance.features import pretrained
from askance.features.audio.speech_encoder import SpeechEncoder
from askance.features.nli import NliEncoder
from askance.features.pretrained import Checkpoint, override_hub_settings
from askance.features.text import TextEncoder, WordEncoder
from tests.helpers import BART, NLI_MODEL, TINY_BERT, WHISPER, run_command
from tests.speech_models import save_random_wav2vec2

HUGE_TIMEOUT = 1_500_000_000
OVERRIDDEN = (logging.ERROR, False, False, 86_400)
WAIT_SECONDS = 60


def get_settings():
    """Return the verbosity, whether each library shows progress bars, and the ETag timeout."""
    with tqdm(disable=True) as bar:
        has_bars = not isinstance(bar, EmptyTqdm)
    verbosity, timeout = transformers.logging.get_verbosity(), constants.HF_HUB_ETAG_TIMEOUT
    return verbosity, has_bars, not are_progress_bars_disabled(), timeout


@pytest.fixture
def settings(monkeypatch, caplog):
    """Set the caller's settings to values that differ from the overrides, and return them."""
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", HUGE_TIMEOUT)
    transformers.logging.enable_progress_bar()  # a benchmark's baseline disables it on import
    caplog.set_level(logging.WARNING, "transformers")
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    assert get_settings() == (logging.WARNING, True, True, HUGE_TIMEOUT)
    return get_settings()


@pytest.mark.slow
def test_import_changes_no_settings():
    code = (
        "from huggingface_hub import constants, utils\n"
        "from transformers import logging\n"
        "import askance.features.pretrained\n"
        "print(logging.get_verbosity(), logging.is_progress_bar_enabled())\n"
        "print(utils.are_progress_bars_disabled(), constants.HF_HUB_ETAG_TIMEOUT)"
    )
    run = run_command(sys.executable, "-c", code, HF_HUB_ETAG_TIMEOUT=HUGE_TIMEOUT)
    assert run.stdout.split() == ["30", "True", "False", str(HUGE_TIMEOUT)]


def test_overrides_apply_during_resolve_and_load(settings, monkeypatch):
    observed = []

    def record_settings(function):
        return lambda *args, **kwargs: observed.append(get_settings()) or function(*args, **kwargs)

    for owner, name in [
        (pretrained, "hf_hub_download"),
        (transformers.AutoModel, "from_pretrained"),
    ]:
        monkeypatch.setattr(owner, name, record_settings(getattr(owner, name)))
    Checkpoint.resolve(TINY_BERT).load_model()
    assert len(observed) >= 2
    assert set(observed) == {OVERRIDDEN}
    assert get_settings() == settings


def test_failed_load_restores_settings(settings, tmp_path):
    with pytest.raises(AskanceError, match="cannot load the model"):
        Checkpoint.resolve(str(tmp_path)).load_config()
    assert get_settings() == settings


def test_small_timeout_is_not_increased(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 7)
    with override_hub_settings():
        assert constants.HF_HUB_ETAG_TIMEOUT == 7


def test_progress_bar_groups_are_restored(monkeypatch):
    monkeypatch.setitem(progress_bar_states, "peft", False)
    expected = dict(progress_bar_states)
    with override_hub_settings():
        pass
    assert progress_bar_states == expected


def test_overlapping_threads_restore_settings_on_last_exit(settings):
    entered, released = threading.Event(), threading.Event()

    def hold_overrides():
        with override_hub_settings():
            entered.set()
            assert released.wait(WAIT_SECONDS)

    with ThreadPoolExecutor(1) as pool:
        with override_hub_settings():
            future = pool.submit(hold_overrides)
            assert entered.wait(WAIT_SECONDS)
        after_first_exit = get_settings()
        released.set()
        future.result()
    assert after_first_exit == OVERRIDDEN
    assert get_settings() == settings


@pytest.mark.parametrize("thread_count", [1, 3])
def test_loading_preserves_global_state(tmp_path, thread_count):
    def get_state():
        rng_states = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return *rng_states, random.getstate(), torch.get_default_dtype(), torch.is_grad_enabled()

    # Without saved weights, the pooler is initialised from the global RNG.
    Checkpoint.resolve(TINY_BERT).load_model(add_pooling_layer=False).save_pretrained(tmp_path)
    checkpoint, expected = Checkpoint.resolve(str(tmp_path)), get_state()
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(lambda _: checkpoint.load_model(dtype=torch.bfloat16), range(6)))
    assert get_state() == expected


@pytest.mark.parametrize("name", [TINY_BERT, BART])
@pytest.mark.slow
def test_text_encoders_print_nothing(settings, fp32, caplog, capfd, name):
    encoder = TextEncoder(TextSettings(encoder=name), fp32)
    encoder.encode([encoder.tokenize_context(["so " * 2000] * 2), encoder.tokenize_context(["Oh"])])
    with pytest.raises(AskanceError, match="shorten or split them"):
        encoder.tokenize_utterances({"a": "so " * 2000})
    word_encoder = WordEncoder(Checkpoint.resolve(name), fp32)
    word_encoder.encode({"a": ["Oh", "joy"]})
    with pytest.raises(AskanceError, match="shorten or split them"):
        word_encoder.encode({"a": ["so"] * 2000})
    assert (caplog.messages, *capfd.readouterr()) == ([], "", "")


def test_nli_encoder_prints_nothing(settings, fp32, caplog, capfd):
    encoder = NliEncoder(Checkpoint.resolve(NLI_MODEL), fp32)
    encoder.encode_pairs(
        encoder.tokenize_pairs({"a": "Oh.", "b": "Joy."}, ["", "so " * 2000], "It is.")
    )
    with pytest.raises(AskanceError, match="shorten or split them"):
        encoder.tokenize_pairs({"a": "so " * 2000}, [""], "It is.")
    assert (caplog.messages, *capfd.readouterr()) == ([], "", "")


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "hubert"])
def test_speech_encoder_prints_nothing(settings, fp32, caplog, capfd, tmp_path, family):
    with override_hub_settings():
        name = WHISPER if family == "whisper" else save_random_wav2vec2(tmp_path, family)
    encoder = SpeechEncoder(Checkpoint.resolve(name), (1,), fp32)
    encoder.compute_moments([np.zeros(8000, np.float32), np.zeros(10, np.float32)])
    assert (caplog.messages, *capfd.readouterr()) == ([], "", "")
