"""CUDA against the CPU. These need no network, decoder, DVC or pydantic."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from askance.core.config.features import TextSettings
from askance.core.config.models import PlmAsSettings
from askance.core.system import SystemSpec
from askance.features.audio.speech_encoder import SpeechEncoder, pool_moments
from askance.features.pretrained import Checkpoint
from askance.features.text import TextEncoder
from askance.features.video.resnet import FrameEncoder
from askance.models.training import train_network
from benchmarks.benchmark import Options, compute_cosines
from benchmarks.encoders import get_bart_large, get_bert_base, get_resnet_152, get_whisper_base
from benchmarks.fusion import Fusion
from benchmarks.readings import ReadingData
from tests.speech_models import save_random_wav2vec2

ITEMS = np.arange(32)


@pytest.fixture
def options(tmp_path):
    return Options(None, "cuda", random_weights=True, toy=True, scratch_directory=tmp_path)


def build_plm_as_job(options, runtime, model="plm_as", trained_layers=None):
    settings = PlmAsSettings(
        encoder=get_bert_base(options)[1], trained_layers=trained_layers, epochs=1, batch_size=8
    )
    return ReadingData(options).build_job(settings, runtime, model), settings


def test_text_and_frame_vectors_match_cpu(gpu, options, fp32, tmp_path):
    settings = TextSettings(encoder=get_bart_large(options)[1])
    texts = {"a": "so good", "b": "a bad day"}
    _, resnet = get_resnet_152(replace(options, scratch_directory=tmp_path / "resnet"))
    checkpoint = Checkpoint.resolve(resnet)
    pixels = np.random.default_rng(0).standard_normal((3, 3, 224, 224), np.float32)
    text, frames = [], []
    for runtime in (fp32, gpu):
        encoder = TextEncoder(settings, runtime)
        text.append(encoder.encode(encoder.tokenize_utterances(texts)).vectors)
        frames.append(FrameEncoder(checkpoint, runtime).encode_frames(pixels))
    assert compute_cosines(*text).min() > 0.999
    assert compute_cosines(*frames) > 0.999


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "hubert"])
@pytest.mark.parametrize(("precision", "min_cosine"), [("fp32", 0.999999), ("bf16", 0.999)])
def test_speech_vectors_match_cpu(gpu, options, fp32, tmp_path, family, precision, min_cosine):
    is_whisper = family == "whisper"
    name = get_whisper_base(options)[1] if is_whisper else save_random_wav2vec2(tmp_path, family)
    rng = np.random.default_rng(0)
    windows = [rng.normal(0, 0.1, count).astype("f") for count in (9000, 32_000, 20_000)]
    vectors = []
    for runtime in (fp32, replace(gpu, precision=precision)):
        moments = SpeechEncoder(Checkpoint.resolve(name), (1, 2), runtime).compute_moments(windows)
        vectors.append([pool_moments(window_moments) for window_moments in moments])
    assert compute_cosines(*vectors).min() > min_cosine


def test_plm_as_outputs_match_cpu(gpu, options, fp32):
    runtimes = (fp32, replace(gpu, precision="fp32"))
    on_cpu, on_gpu = (build_plm_as_job(options, runtime)[0] for runtime in runtimes)
    model = on_cpu.build_network(PlmAsSettings()).eval()
    actual = deepcopy(model).cuda()(*on_gpu.batches.inputs(ITEMS)).cpu()
    torch.testing.assert_close(actual, model(*on_cpu.batches.inputs(ITEMS)), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("model", ["plm_as", "text_only", "fusion"])
def test_training_step_does_not_synchronize(gpu, options, model):
    if model != "fusion":
        job, settings = build_plm_as_job(options, gpu, model, 2 if model == "text_only" else None)
    else:
        fusion = Fusion(options)
        factory, split = fusion.build_factory_and_split()
        pipeline = factory.build_pipeline(SystemSpec("fusion", ("text", "gaze")))
        estimator, training_set, _ = pipeline.prepare_fit(split, 42)
        job = estimator.build_job(training_set)
        settings = replace(fusion.settings, batch_size=8)
    # Of the four steps, the first initialises state, and the epoch's loss is read after the last.
    modes = ["error", "error", "error", "default"]
    hook = register_optimizer_step_post_hook(
        lambda *_: torch.cuda.set_sync_debug_mode(modes.pop(0))
    )
    try:
        train_network(
            lambda: job.build_network(settings),
            job.batches,
            ITEMS,
            ITEMS[:0],
            settings,
            0,
            gpu,
        )
    finally:
        hook.remove()
        torch.cuda.set_sync_debug_mode("default")
    assert not modes
