import json
import sys

import numpy as np
import pandas as pd
import pytest

from scripts.synthetic_media import generate_frames, synthesize_voice, write_clip
from tests.helpers import RESNET, TINY_BERT, mark_slow, run_command


def read_vectors(path):
    table = pd.read_parquet(path)
    assert list(table) == ["id", "vector"]
    stacked = np.stack(table["vector"])
    assert np.isfinite(stacked).all()
    return table["id"].tolist(), stacked


@pytest.mark.slow
def test_text_feature_ids_are_file_and_line(tmp_path):
    (tmp_path / "t.txt").write_text("Oh,  joy.\r\n\r\nNA\r\nOh, joy.", encoding="utf-16")
    arguments = ["features", "text", "t.txt", "--model", TINY_BERT, "-o", "new/t.parquet"]
    assert run_command("askance", *arguments, cwd=tmp_path).stderr == ""
    ids, values = read_vectors(tmp_path / "new/t.parquet")
    assert ids == ["t.txt:1", "t.txt:3", "t.txt:4"]
    assert values[0].tolist() == values[2].tolist() != values[1].tolist()


@pytest.mark.slow
def test_keyframes_and_features_accept_non_ascii_clip_name(tmp_path):
    images = generate_frames([200, 60, 60], 10) + generate_frames([60, 60, 200], 10)
    write_clip(tmp_path / "é a.mp4", images, synthesize_voice(150, 2))
    process = run_command(
        "askance", "keyframes", "./é a.mp4", "--json", "--max-frames", 2, cwd=tmp_path
    )
    first, second = json.loads(process.stdout)["./é a.mp4"]
    assert 0 <= first < 1 <= second < 2
    for kind, size, options in [("audio", 291, []), ("video", 2048, ["--model", RESNET])]:
        run_command(
            "askance", "features", kind, "é a.mp4", *options, "-o", "o.parquet", cwd=tmp_path
        )
        ids, values = read_vectors(tmp_path / "o.parquet")
        assert (ids, values.shape) == (["é a.mp4"], (1, size))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("keyframes sound.mp4", "sound.mp4 has no video stream"),
        ("features audio absent.mp4 -o existing.parquet --force", "absent.mp4 is missing"),
        ("features audio -o sound.mp4 sound.mp4", "must end in .parquet"),
        mark_slow("features text empty.txt -o existing.parquet --force", "no text in empty.txt"),
        mark_slow(
            "features text one.txt --model ./absent -o existing.parquet --force",
            "cannot load the model",
        ),
        ("study sample", "params.yaml is not here"),
        ("upgrade", ".askance is not here"),
        ("gaze model Oh. --precision bf16 --plot a.gif", "--plot must end in"),
    ],
)
def test_invalid_input_prints_error_without_overwriting_output(tmp_path, arguments, message):
    write_clip(tmp_path / "sound.mp4", samples=synthesize_voice(150, 0.5))
    for name, content in {
        "empty.txt": " \n",
        "one.txt": "a",
        "existing.parquet": "original",
    }.items():
        (tmp_path / name).write_text(content)
    process = run_command("askance", *arguments.split(), cwd=tmp_path, check=False)
    assert process.returncode != 0
    assert message in process.stderr
    assert "Traceback" not in process.stderr
    assert (tmp_path / "existing.parquet").read_text() == "original"


def test_commands_without_model_do_not_import_torch():
    modules = ["cli.app", "project.template", "features.video.selectors", "features.audio.acoustic"]
    code = (
        "".join(f"import askance.{name};" for name in modules) + "import sys; print(*sys.modules)"
    )
    assert "torch" not in run_command(sys.executable, "-c", code).stdout.split()


def test_interrupt_during_imports_prints_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    code = "from askance.cli.main import main; main()"
    process = run_command(sys.executable, "-c", code, cwd=tmp_path, check=False)
    assert (process.returncode, process.stderr) == (130, "")


@pytest.mark.slow
def test_real_clips_decode_or_report_missing_stream(real_data, tmp_path):
    directory = real_data / "clips"
    clips = [*directory.glob("odd/*"), *sorted(directory.glob("720p/utterance/*"))[:2]]
    audio_clips = [clip for clip in clips if clip.name in ("audio_only.mp4", "1_5964_u.wav")]
    video_clips = [clip for clip in clips if clip not in audio_clips]
    run_command("askance", "features", "audio", *clips, "-o", tmp_path / "a.parquet")
    assert len(read_vectors(tmp_path / "a.parquet")[0]) == 5
    times = json.loads(run_command("askance", "keyframes", *video_clips, "--json").stdout)
    assert all(1 <= len(times[str(clip)]) <= 5 for clip in video_clips)
    stderr = run_command("askance", "keyframes", *clips, check=False).stderr
    assert all(f"{clip} has no video stream" in stderr for clip in audio_clips)
