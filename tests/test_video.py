from pathlib import Path

import av
import numpy as np
import pytest
import torch
from transformers import AutoImageProcessor, AutoModel, ResNetConfig, ResNetModel

from askance.core.config.features import VideoSettings
from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.features.video import selectors
from askance.features.video.extractor import VideoEncoder
from askance.features.video.keyframes import select_keyframes
from askance.features.video.resnet import FusedResNet
from askance.features.video.selectors import build_keyframe_selector
from benchmarks.benchmark import compute_cosines
from scripts.synthetic_media import FPS, generate_frames, synthesize_voice, write_clip
from tests.helpers import RESNET, TINY_BERT

COLOURS = [[220, 60, 60], [60, 200, 60], [70, 70, 230], [220, 220, 60], [180, 60, 200]]


def write_shots(path, lengths, **options):
    shots = [generate_frames(COLOURS[i % 5], frames, **options) for i, frames in enumerate(lengths)]
    return write_clip(path, [image for images in shots for image in images])


def get_shot_indices(frames, lengths):
    return np.searchsorted(
        np.cumsum(lengths), [frame.seconds * FPS + 0.5 for frame in frames]
    ).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_keyframes_cover_all_shots_up_to_limit(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(8, 40, size=rng.integers(1, 6))
    clip = write_shots(tmp_path / "a.mp4", lengths, speed=seed % 3)
    frames = select_keyframes(clip, 5)
    shots = get_shot_indices(frames, lengths)
    assert set(shots) == set(range(len(lengths)))
    assert shots == sorted(shots)
    assert len(frames) <= 5
    for frame, index in zip(frames, shots, strict=True):
        np.testing.assert_allclose(frame.image[-1, -1], COLOURS[index], atol=20)
    assert len(select_keyframes(clip, 1)) == 1


def test_long_clip_gives_one_keyframe_per_scene(tmp_path):
    lengths = [10] * 120
    frames = select_keyframes(write_shots(tmp_path / "a.mp4", lengths, speed=1), 5)
    assert sorted(index % 5 for index in get_shot_indices(frames, lengths)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("level", "count"), [(0, 20), (255, 20), (128, 1)])
def test_blank_or_single_frame_clip_gives_keyframe(tmp_path, level, count):
    clip = write_clip(tmp_path / "a.mp4", [np.full((48, 64, 3), level, np.uint8)] * count)
    assert [frame.seconds for frame in select_keyframes(clip, 5)] == [0]


def test_black_frames_are_not_selected(tmp_path):
    black = [np.zeros((48, 64, 3), np.uint8)] * 15
    frames = select_keyframes(
        write_clip(tmp_path / "a.mp4", black + generate_frames(COLOURS[0], 15) + black), 5
    )
    assert set(get_shot_indices(frames, [15, 15, 15])) == {1}


def test_track_header_rotation_is_applied(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", generate_frames(COLOURS[0], 3))
    (unrotated,) = select_keyframes(clip, 1)
    # The track header's matrix, in 16.16 fixed point, for a 90-degree clockwise rotation.
    content = bytearray(clip.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    clip.write_bytes(content)
    assert np.array_equal(select_keyframes(clip, 1)[0].image, np.rot90(unrotated.image, -1))


def test_missing_video_stream_error_names_clip(tmp_path):
    clip = write_clip(tmp_path / "sound.mp4", samples=synthesize_voice(150, 0.5))
    with pytest.raises(AskanceError, match=r"sound\.mp4 has no video stream"):
        select_keyframes(clip, 5)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("fraction", [0.4, 0.6, 0.8])
def test_truncated_clip_is_rejected(tmp_path, suffix, fraction):
    # The audio is longer than the video, which is valid.
    complete = write_clip(
        tmp_path / "whole.mp4", generate_frames(COLOURS[0], 60, speed=1), synthesize_voice(150, 8)
    )
    clip = tmp_path / f"a.{suffix}"
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    with av.open(complete) as source, av.open(clip, "w", options=options) as copy:
        streams = [copy.add_stream_from_template(stream) for stream in source.streams]
        packets = [packet for packet in source.demux() if packet.size]
        for packet in packets:
            packet.stream = streams[packet.stream.index]
            copy.mux(packet)
    assert select_keyframes(clip, 5)
    clip.write_bytes(clip.read_bytes()[: int(fraction * clip.stat().st_size)])
    with pytest.raises(AskanceError, match=r"is truncated: it contains|cannot be decoded"):
        select_keyframes(clip, 5)


def test_vector_matches_mean_pool5_of_keyframes(tmp_path, fp32):
    clip = write_shots(tmp_path / "a.mp4", [10, 10])
    processor = AutoImageProcessor.from_pretrained(RESNET, backend="pil")
    model = AutoModel.from_pretrained(RESNET)
    with torch.no_grad():
        maps = [
            model(**processor(frame.image, return_tensors="pt")).last_hidden_state
            for frame in select_keyframes(clip, 5)
        ]
    expected = torch.cat(maps).mean(dim=(0, 2, 3)).numpy()
    settings = VideoSettings(encoder=RESNET)
    vectors = VideoEncoder(settings, fp32).encode([clip]).vectors
    assert vectors.shape == (1, 2048)
    np.testing.assert_allclose(vectors[0], expected, atol=1e-3)
    features = VideoEncoder(settings, Runtime.select()).encode([clip])
    assert compute_cosines(features.vectors, expected) > 0.999


@pytest.mark.parametrize("kernels", ["AVX2", "DEFAULT"])
@pytest.mark.parametrize("kind", ["basic", "bottleneck"])
def test_fused_resnet_matches_unfused(monkeypatch, kernels, kind):
    torch.manual_seed(0)
    model = ResNetModel(ResNetConfig(depths=[2, 2], hidden_sizes=[64, 128], layer_type=kind))
    batches = [torch.randn(count, 3, 64, 64) for count in (3, 1)]
    with torch.no_grad():
        model.train()(batches[0] * 3 + 1)
        expected = [model.eval()(batch).pooler_output.flatten(1) for batch in batches]
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: kernels)
        actual = list(map(FusedResNet(model, torch.float32), batches))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_non_resnet_encoder_is_rejected(fp32):
    with pytest.raises(AskanceError, match="not a ResNet"):
        VideoEncoder(VideoSettings(encoder=TINY_BERT), fp32)


def test_missing_katna_error_names_extra(monkeypatch):
    monkeypatch.setattr(selectors, "find_spec", lambda name: None)
    with pytest.raises(AskanceError, match=r"\[katna\]"):
        build_keyframe_selector(VideoSettings(selector="katna"))


@pytest.mark.slow
def test_katna_keyframes_encode_with_resnet_152(tmp_path, monkeypatch):
    """Use the ResNet-152 architecture, with random weights."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model = ResNetModel(ResNetConfig(depths=[3, 8, 36, 3]))
    assert model.num_parameters() == 58_143_808
    model.save_pretrained("resnet-152")
    processor = AutoImageProcessor.from_pretrained(RESNET, backend="pil")
    processor.save_pretrained("resnet-152")
    lengths = [30, 30, 30, 30]
    clip = write_shots(Path("a clip.mp4"), lengths, size=(320, 240))
    settings = VideoSettings(encoder="resnet-152", selector="katna", max_frames=3)

    frames = build_keyframe_selector(settings)(clip)
    assert len(set(get_shot_indices(frames, lengths))) > 1
    for frame, index in zip(frames, get_shot_indices(frames, lengths), strict=True):
        np.testing.assert_allclose(frame.image[-1, -1], COLOURS[index], atol=20)

    features = VideoEncoder(settings, Runtime.select()).encode([clip])
    with torch.no_grad():
        inputs = processor([frame.image for frame in frames], return_tensors="pt")
        expected = model.eval()(**inputs).pooler_output.flatten(1).mean(dim=0)
    assert compute_cosines(features.vectors[0], expected.numpy()) > 0.999
    assert features.metadata["selector"] == "katna"
    assert {path.name for path in Path().iterdir()} == {"a clip.mp4", "cache", "resnet-152"}
