"""Media decoding and validation: containers, streams, limits and errors."""

import os
import subprocess
import sys
from fractions import Fraction
from itertools import chain

import av
import numpy as np
import pytest
import soundfile

from askance.core.config.features import SAMPLE_RATE, AudioSettings
from askance.core.errors import AskanceError
from askance.features import clip_validation, media
from askance.features.audio.acoustic import AUDIO_NAMES, compute_acoustic_vector
from askance.features.clip_validation import find_clip_errors
from askance.features.video.keyframes import select_keyframes
from scripts.synthetic_media import generate_frames, synthesize_voice

RED, GREEN, BLUE = [220, 60, 60], [60, 200, 60], [70, 70, 230]
DEFAULT, COVER = av.stream.Disposition.default, av.stream.Disposition.attached_pic
LIVE = {"live": "1"}  # no duration and no index, as a browser records
FAST_START = {"movflags": "faststart"}
TIMECODE = {"tags": {"timecode": "01:00:00:00"}}  # a data stream, as cameras write
MILLISECOND = Fraction(1, 1000)
HOUR = 3600


def write_media(path, *tracks, tags=(), **options):
    """Write a clip. Each of `tracks` adds a stream to the container, and returns its packets."""
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags)
        encoders = [track(container) for track in tracks]
        container.start_encoding()
        container.mux(list(chain.from_iterable(encoders)))
    return path


def build_audio(
    codec="aac", hertz=200, seconds=1, rate=48_000, layout="mono", start=0, flags=0, **context
):
    def add_track(container):
        stream = container.add_stream(codec, rate=rate, layout=layout, **context)
        stream.disposition = flags
        samples = 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
        packed = np.repeat(samples, stream.cctx.layout.nb_channels)[None].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(packed, "flt", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, start * rate, Fraction(1, rate)
        resampler = av.AudioResampler(frame_size=1024)
        chunks = resampler.resample(frame) + resampler.resample(None)
        return chain.from_iterable(map(stream.encode, [*chunks, None]))

    return add_track


def build_video(
    codec="libx264",
    colours=(RED, BLUE),
    times=None,
    size=(64, 48),
    rotation=None,
    flags=0,
    **context,
):
    """Return a track with 10 frames per colour, or with one frame for each of `times`."""
    times = np.arange(10 * len(colours)) / 10 if times is None else times
    images = [
        image
        for colour in colours
        for image in generate_frames(colour, len(times) // len(colours), size)
    ]
    context = {"pix_fmt": "yuv420p", "time_base": MILLISECOND} | context

    def add_track(container):
        stream = container.add_stream(codec, rate=10, width=size[0], height=size[1])
        stream.disposition = flags
        for name, value in context.items():
            setattr(stream.cctx, name, value)
        if rotation:
            stream.set_display_rotation(rotation[0], hflip=rotation[1])
        frames = [
            av.VideoFrame.from_ndarray(image, "rgb24").reformat(
                format=context["pix_fmt"],
                dst_colorspace=context.get("colorspace"),
                dst_color_range=context.get("color_range"),
            )
            for image in images
        ]
        for frame, seconds in zip(frames, times, strict=True):
            frame.pts, frame.time_base = round(seconds * 1000), MILLISECOND
        return chain.from_iterable(map(stream.encode, [*frames, None]))

    return add_track


def build_cover():
    return build_video("png", [GREEN], [0], flags=COVER, pix_fmt="rgb24")


def build_subtitle(seconds):
    def add_track(container):
        packet = av.Packet(b"Oh, great.")
        packet.stream = container.add_mux_stream("subrip")
        packet.time_base, packet.pts, packet.dts, packet.duration = Fraction(1), 0, 0, seconds
        return [packet]

    return add_track


def edit_bytes(path, transform):
    path.write_bytes(transform(path.read_bytes()))
    return path


def truncate_file(path):
    return edit_bytes(path, lambda content: content[: len(content) * 6 // 10])


def assert_tone(clip, hertz=200, seconds=1):
    vector = compute_acoustic_vector(clip, AudioSettings(separate_vocals=False))
    values = dict(zip(AUDIO_NAMES, vector, strict=True))
    assert values["pitch_hz_median"] == pytest.approx(hertz, rel=0.02)
    assert values["loudness_median"] == pytest.approx(0.3 / np.sqrt(2), rel=0.15)
    samples = sum(map(len, media.read_audio_blocks(clip, SAMPLE_RATE, SAMPLE_RATE)))
    assert samples / SAMPLE_RATE == pytest.approx(seconds, abs=0.15)


def assert_shots(clip, colours=(RED, BLUE), edges=(0, 1, 2), size=(64, 48)):
    frames = select_keyframes(clip, len(colours))
    assert [frame.image.shape for frame in frames] == [(*size[::-1], 3)] * len(colours)
    np.testing.assert_allclose([frame.image[-1, -1] for frame in frames], colours, atol=15)
    shots = np.digitize([frame.seconds + 0.001 for frame in frames], edges) - 1
    assert shots.tolist() == list(range(len(colours)))


@pytest.mark.parametrize("start", [0, 7, 5 * HOUR])
@pytest.mark.parametrize(
    ("suffix", "video", "audio", "options"),
    [
        ("mp4", "libx264", "aac", {}),
        ("mp4", "libx264", "aac", {"movflags": "frag_keyframe+empty_moov"}),
        ("mov", "libx264", "pcm_s24le", TIMECODE),
        ("mkv", "libx264", "flac", {}),
        ("mkv", "libx264", "pcm_s16le", LIVE),
        ("webm", "libvpx-vp9", "libopus", {}),
        ("webm", "libvpx", "libopus", LIVE),
    ],
)
def test_container_formats_decode_audio_and_video(tmp_path, suffix, video, audio, options, start):
    tracks = build_video(video, times=start + np.arange(20) / 10), build_audio(audio, start=start)
    clip = write_media(tmp_path / f"a.{suffix}", *tracks, **options)
    assert_tone(clip)
    assert_shots(clip)


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "layout"),
    [
        ("wav", "pcm_u8", 11_025, "mono"),
        ("wav", "pcm_s24le", 192_000, "7.1"),
        ("flac", "flac", 96_000, "5.1"),
        ("mp3", "libmp3lame", 44_100, "stereo"),
        ("m4a", "aac", 32_000, "7.1"),
        ("ogg", "libopus", 48_000, "stereo"),
    ],
)
def test_audio_formats_decode_to_original_tone(tmp_path, suffix, codec, rate, layout):
    assert_tone(write_media(tmp_path / f"a.{suffix}", build_audio(codec, rate=rate, layout=layout)))


@pytest.mark.parametrize("channels", [3, 8, 9, 32, 64, 128])
def test_downmix_averages_all_channels(tmp_path, channels):
    samples = np.random.default_rng(0).uniform(-1, 1, (3000, channels))
    soundfile.write(tmp_path / "a.wav", samples, SAMPLE_RATE, "FLOAT")
    (mono,) = media.read_audio_blocks(tmp_path / "a.wav", SAMPLE_RATE, SAMPLE_RATE)
    np.testing.assert_allclose(mono, samples.mean(axis=1), atol=1e-5)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "DOUBLE", "ULAW"])
def test_sample_formats_match_libsndfile(tmp_path, subtype):
    clip = tmp_path / "a.wav"
    soundfile.write(clip, np.random.default_rng(0).uniform(-1, 1, (3000, 2)), SAMPLE_RATE, subtype)
    (mono,) = media.read_audio_blocks(clip, SAMPLE_RATE, SAMPLE_RATE)
    np.testing.assert_allclose(mono, soundfile.read(clip)[0].mean(axis=1), atol=1e-6)


def test_float_samples_are_accepted_up_to_int32_scale(tmp_path):
    clip, samples = tmp_path / "a.wav", synthesize_voice(150, 1, SAMPLE_RATE)
    soundfile.write(clip, samples * 2**32, SAMPLE_RATE, "FLOAT")
    assert np.isfinite(compute_acoustic_vector(clip, AudioSettings())).all()
    soundfile.write(clip, samples * 1e30, SAMPLE_RATE, "FLOAT")
    assert "exceed 2**32" in find_clip_errors([clip])[clip]


def test_audio_format_may_change_mid_stream(tmp_path):
    clip = write_media(tmp_path / "a.mp3", build_audio("libmp3lame"))
    second = build_audio("libmp3lame", rate=32_000, layout="stereo")
    second = write_media(tmp_path / "b.mp3", second, id3v2_version="0", write_xing="0")
    assert_tone(edit_bytes(clip, lambda content: content + second.read_bytes()), seconds=2)


def test_frame_size_may_change_mid_stream(tmp_path):
    second = build_video(colours=[BLUE], times=1 + np.arange(10) / 10, size=(32, 24))
    clip = write_media(tmp_path / "a.ts", build_video(colours=[RED]))
    edit_bytes(clip, lambda content: content + write_media(tmp_path / "b.ts", second).read_bytes())
    frames = select_keyframes(clip, 2)
    assert [frame.image.shape for frame in frames] == [(48, 64, 3), (24, 32, 3)]
    np.testing.assert_allclose([frame.image[-1, -1] for frame in frames], [RED, BLUE], atol=10)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp3", "libmp3lame"), ("flac", "flac"), ("mp4", "aac")]
)
def test_cover_art_is_not_video_stream(tmp_path, suffix, codec):
    clip = write_media(tmp_path / f"a.{suffix}", build_audio(codec), build_cover())
    with av.open(clip) as container:
        assert container.streams.video
    assert_tone(clip)
    assert media.lacks_stream(clip, "video")


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("default", [0, 1])
def test_default_streams_are_selected(tmp_path, suffix, default):
    defaults = [
        build_video(flags=DEFAULT),
        build_audio(flags=DEFAULT | av.stream.Disposition.hearing_impaired),
    ]
    others = [
        build_video(colours=[GREEN] * 3, size=(128, 96)),
        build_audio(hertz=400, layout="5.1"),
    ]
    tracks = [*others, *defaults] if default else [*defaults, *others]
    clip = write_media(
        tmp_path / f"a.{suffix}", *tracks, *([build_cover()] if suffix == "mp4" else [])
    )
    assert_tone(clip)
    assert_shots(clip)


def test_unknown_codec_is_skipped_or_reported(tmp_path):
    def corrupt_codec_id(content):
        return content.replace(b"A_FLAC", b"A_NONE")

    tracks = build_audio("flac", hertz=400, flags=DEFAULT), build_audio()
    assert_tone(edit_bytes(write_media(tmp_path / "a.mkv", *tracks), corrupt_codec_id))
    clip = edit_bytes(write_media(tmp_path / "b.mkv", tracks[0], build_video()), corrupt_codec_id)
    assert_shots(clip)
    with pytest.raises(AskanceError, match=r"b\.mkv has audio in a codec that cannot be read"):
        assert_tone(clip)


def test_subtitle_may_exceed_clip_duration(tmp_path):
    clip = write_media(tmp_path / "a.mkv", build_subtitle(9), build_video(), build_audio())
    assert_tone(clip)
    assert_shots(clip)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("seed", range(4))
def test_variable_frame_rate_preserves_timestamps(tmp_path, suffix, seed):
    times = np.cumsum([0, *np.random.default_rng(seed).choice([0.017, 0.04, 0.3, 4], 19)])
    clip = write_media(tmp_path / f"a.{suffix}", build_video(times=times))
    assert [seconds for seconds, _ in media.read_video_frames(clip)] == pytest.approx(times)
    assert_shots(clip, edges=[0, times[10], times[-1] + 0.01])


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_display_matrix_is_applied(tmp_path, suffix, degrees, mirrored):
    unrotated, rotated = (
        select_keyframes(
            write_media(
                tmp_path / f"a.{suffix}", build_video("libx264", [RED], [0], rotation=rotation)
            ),
            5,
        )
        for rotation in (None, (degrees, mirrored))
    )
    expected = np.rot90(unrotated[0].image, degrees // 90)
    assert [frame.seconds for frame in rotated] == [0]
    assert np.array_equal(rotated[0].image, expected[:, ::-1] if mirrored else expected)


@pytest.mark.parametrize(
    ("codec", "size", "context"),
    [
        ("libvpx-vp9", (65, 49), {}),
        ("libx264", (33, 17), {"pix_fmt": "yuv444p"}),
        ("libx264", (64, 48), {"pix_fmt": "yuv420p10le"}),
        ("libx264", (64, 48), {"colorspace": 1}),  # BT.709
        ("libx264", (64, 48), {"color_range": 2}),  # 0 to 255
        # A phone's HDR: BT.2020 and HLG.
        (
            "libx264",
            (64, 48),
            {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 18},
        ),
        ("libx264", (64, 48), {"flags": av.codec.context.Flags.interlaced_dct.value}),
        ("prores", (64, 48), {"pix_fmt": "yuv422p10le"}),
        ("ffv1", (63, 47), {"pix_fmt": "bgra"}),
    ],
)
def test_pixel_formats_preserve_colours(tmp_path, codec, size, context):
    assert_shots(
        write_media(tmp_path / "a.mkv", build_video(codec, size=size, **context)), size=size
    )


@pytest.mark.parametrize("size", [(1, 1), (2, 600), (8192, 2)])
def test_extreme_frame_size_gives_keyframe(tmp_path, size):
    clip = write_media(tmp_path / "a.mkv", build_video("ffv1", [RED], [0], size, pix_fmt="yuv444p"))
    assert select_keyframes(clip, 5)[0].image.shape == (*size[::-1], 3)


@pytest.mark.parametrize("name", ["a b é 話.mp4", "take%d.mp4", "%03d", "take:1.mp4", "-a?#.MP4"])
def test_special_characters_in_file_name_are_literal(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    clip = write_media(tmp_path / "a.mp4", build_video(), build_audio()).rename(name)
    assert_tone(clip)
    assert_shots(clip)


def test_non_utf8_name_and_tags_are_accepted(tmp_path):
    clip = write_media(tmp_path / "a.wav", build_audio("pcm_s16le"), tags={"title": "cafe"})
    edit_bytes(clip, lambda content: content.replace(b"cafe", b"caf\xe9"))
    assert_tone(clip.rename(tmp_path / os.fsdecode(b"caf\xe9.wav")))


@pytest.mark.parametrize(
    ("name", "tracks", "options"),
    [
        ("a.wav", [build_audio("pcm_s16le", seconds=4)], {}),
        ("a.mp3", [build_audio("libmp3lame", seconds=4), build_cover()], {}),
        ("a.avi", [build_audio("pcm_s16le", seconds=4), build_video("mpeg4")], {}),
        ("a.flac", [build_audio("flac", seconds=4)], {}),
        (
            "a.mov",
            [build_audio("pcm_s16le", seconds=4), build_video(colours=[RED] * 4)],
            FAST_START,
        ),
        ("late.mov", [build_audio("pcm_s16le", seconds=4, start=60)], FAST_START),
        (
            "timecode.mov",
            [build_audio("pcm_s16le", seconds=4), build_video(colours=[RED] * 4)],
            FAST_START | TIMECODE,
        ),
        ("late.mkv", [build_audio(seconds=4, start=60)], {}),
    ],
)
def test_truncated_clip_is_reported(tmp_path, name, tracks, options):
    clip = write_media(tmp_path / name, *tracks, **options)
    assert not find_clip_errors([clip])
    assert find_clip_errors([truncate_file(clip)])[clip].startswith(
        (f"{clip} is truncated", f"{clip} cannot be decoded")
    )


def test_estimated_duration_is_not_reported_as_truncation(tmp_path):
    # FFmpeg divides the file size by the audio bit rate.
    clip = write_media(
        tmp_path / "a.mkv", build_video("rawvideo"), build_audio("libmp3lame"), **LIVE
    )
    assert_tone(clip)
    assert_shots(clip)


@pytest.mark.parametrize("header", ["0", "1"])
@pytest.mark.parametrize("bit_rates", [(32_000, 320_000), (320_000, 32_000)])
def test_mp3_bit_rate_change_is_not_reported_as_truncation(tmp_path, header, bit_rates):
    first, second = (build_audio("libmp3lame", seconds=3, bit_rate=rate) for rate in bit_rates)
    clip = write_media(tmp_path / "a.mp3", first, write_xing=header)
    second = write_media(tmp_path / "b.mp3", second, id3v2_version="0", write_xing="0")
    assert_tone(edit_bytes(clip, lambda content: content + second.read_bytes()), seconds=6)


def test_piped_wav_is_not_reported_as_truncated(tmp_path):
    clip = write_media(tmp_path / "a.wav", build_audio("pcm_s16le"))
    assert_tone(edit_bytes(clip, lambda content: b"RIFF\xff\xff\xff\xff" + content[8:]))


@pytest.fixture
def forbid_decoding(monkeypatch):
    monkeypatch.setattr(media, "_decode_frames", lambda *_: pytest.fail("decoding began"))


TOO_LONG = r"a\.\w+ is longer than the limit of 3 hours, at 3\.\d\d hours or more\. Trim it"
TOO_LARGE = r"has frames of {} x {} pixels, over the limit of .* Scale it down"


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_overlong_clip_is_rejected_from_header(tmp_path, forbid_decoding, suffix):
    clip = write_media(tmp_path / f"a.{suffix}", build_video(times=np.linspace(0, 3.1 * HOUR, 20)))
    with pytest.raises(AskanceError, match=TOO_LONG):
        select_keyframes(clip, 5)


def test_overlong_wav_is_rejected_from_header(tmp_path, forbid_decoding):
    soundfile.write(tmp_path / "a.wav", np.zeros(3 * HOUR + 1), 1)
    with pytest.raises(AskanceError, match=TOO_LONG):
        assert_tone(tmp_path / "a.wav")


def test_overlong_clip_without_duration_is_rejected_while_decoding(tmp_path, monkeypatch):
    def write_live_clip(seconds):
        return write_media(
            tmp_path / "a.mkv", build_video(times=np.linspace(0, seconds, 20)), **LIVE
        )

    assert select_keyframes(write_live_clip(3 * HOUR - 1), 5)
    with pytest.raises(AskanceError, match=TOO_LONG):
        select_keyframes(write_live_clip(3 * HOUR + 1), 5)
    monkeypatch.setattr(media, "MAX_HOURS", 0.5 / HOUR)
    with pytest.raises(AskanceError, match="is longer than the limit"):
        assert_tone(write_media(tmp_path / "a.webm", build_audio("libopus", seconds=2), **LIVE))


def test_oversized_frame_is_rejected_from_header(tmp_path, forbid_decoding):
    clip = write_media(tmp_path / "a.mov", build_video("rawvideo", [RED], [0], pix_fmt="rgb24"))
    small, large = (np.array(size, ">u2").tobytes() for size in ([64, 48, 72], [8200, 8192, 72]))
    with pytest.raises(AskanceError, match=TOO_LARGE.format(8200, 8192)):
        select_keyframes(edit_bytes(clip, lambda content: content.replace(small, large)), 5)


def test_oversized_later_frame_is_rejected_while_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(media, "MAX_FRAME_SIZE", 64)
    clip = write_media(tmp_path / "a.ts", build_video(size=(128, 32), times=np.arange(20)))
    assert select_keyframes(clip, 5)
    second = write_media(tmp_path / "b.ts", build_video(size=(128, 34), times=20 + np.arange(20)))
    with pytest.raises(AskanceError, match=TOO_LARGE.format(128, 34)):
        select_keyframes(edit_bytes(clip, lambda content: content + second.read_bytes()), 5)


def test_invalid_clip_gets_one_line_with_all_causes(tmp_path):
    good = write_media(tmp_path / "good.mp4", build_video(), build_audio())
    write_media(tmp_path / "mute.mp4", build_video())
    write_media(tmp_path / "words.mkv", build_subtitle(1))
    write_media(tmp_path / "long.mkv", build_video(times=[0, 4 * HOUR]), build_audio())
    truncate_file(write_media(tmp_path / "cut.mkv", build_video(), build_audio(seconds=4)))
    soundfile.write(
        tmp_path / "nan.wav", [[0, 0], [np.inf, -np.inf], [np.nan, 0]], SAMPLE_RATE, "FLOAT"
    )
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "directory").mkdir()
    expected = {
        "mute.mp4": ["has no audio stream, unlike other clips"],
        "words.mkv": ["has no audio or video stream"],
        "long.mkv": ["is longer than the limit"],
        "cut.mkv": ["is truncated"],
        "nan.wav": ["has samples that are NaN", "has no video stream"],
        "empty.mp4": ["cannot be decoded"],
        "directory": ["is a directory"],
        "absent.mp4": ["is missing"],
        "good.mp4/a.mp4": ["cannot be read"],
    }
    errors = find_clip_errors([good, good, *(tmp_path / name for name in expected)])
    assert list(errors) == [tmp_path / name for name in expected]
    for (clip, line), causes in zip(errors.items(), expected.values(), strict=True):
        assert line.startswith(f"{clip} {causes[0]}")
        assert [line.count(cause) for cause in causes] == [1] * len(causes)
        assert "\n" not in line


def test_stream_absent_from_all_clips_is_not_reported(tmp_path):
    audio_clip = write_media(tmp_path / "a.mp3", build_audio("libmp3lame"), build_cover())
    assert (
        find_clip_errors([audio_clip, write_media(tmp_path / "a.wav", build_audio("pcm_s16le"))])
        == {}
    )
    assert find_clip_errors([]) == {}


def test_errors_are_cached_by_content_without_path(tmp_path, monkeypatch):
    clip = truncate_file(write_media(tmp_path / "old.mkv", build_audio(seconds=4)))
    line = find_clip_errors([clip])[clip]
    moved = clip.rename(tmp_path / "new.mkv")
    with monkeypatch.context() as patch:
        patch.setattr(clip_validation, "_decode_streams", lambda clip: pytest.fail("decoded again"))
        assert find_clip_errors([moved]) == {moved: line.replace("old.mkv", "new.mkv")}
    assert find_clip_errors([write_media(moved, build_audio())]) == {}


def test_io_error_is_not_cached(tmp_path, monkeypatch):
    def raise_io_error(*_):
        raise av.error.OSError(5, "Input/output error")

    clip = write_media(tmp_path / "a.mp4", build_audio())
    with monkeypatch.context() as patch:
        patch.setattr(media, "_decode_frames", raise_io_error)
        assert "Input/output error" in find_clip_errors([clip])[clip]
    assert find_clip_errors([clip]) == {}


def test_clip_validation_does_not_import_torch():
    script = "import sys, askance.features.clip_validation; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
