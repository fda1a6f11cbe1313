"""Generate the sample corpora from `data/sample/topics.csv`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.synthetic_media import FPS, generate_frames, synthesize_voice, write_clip

SAMPLE_DIR = Path("data/sample")
CLIP_TOPIC_COUNT = 8
MEDIAN_FIXATION_MS = {"r1": 180, "r2": 205, "r3": 220, "r4": 240, "r5": 265}
# The simulated effect of sarcasm on reading.
REREADING_PROBABILITY = {"sarcastic": 0.8, "not_sarcastic": 0.1}
DURATION_FACTOR = {"sarcastic": 1.12, "not_sarcastic": 1.0}
DIALOGUES = (
    ("good_news", "praise", "not_sarcastic", "positive"),
    ("bad_news", "praise", "sarcastic", "negative"),
    ("good_news", "complaint", "sarcastic", "positive"),
    ("bad_news", "complaint", "not_sarcastic", "negative"),
    (None, "remark", "not_sarcastic", "neutral"),
)


def build_dialogues(topics: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return five items per row of `topics`. `rng` draws speakers and the neutral contexts."""
    return pd.DataFrame(
        {
            "id": f"{topic['topic']}_{number}",
            "speaker": rng.choice(["A", "B", "C"]),
            "context": topic[context or rng.choice(["good_news", "bad_news"])],
            "text": topic[reply],
            "sarcasm": sarcasm,
            "sentiment": sentiment,
        }
        for topic in topics.to_dict("records")
        for number, (context, reply, sarcasm, sentiment) in enumerate(DIALOGUES, start=1)
    )


def sample_scanpath(words: list[str], sarcasm: str, rng: np.random.Generator) -> Iterator[int]:
    """Yield fixated indices into `words`, drawn from `rng`. The class `sarcasm` sets rereading."""
    for index, word in enumerate(words):
        if rng.random() < 0.5 + 0.08 * len(word):
            yield index
        if rng.random() < 0.03 * len(word):
            yield index
        if index and rng.random() < 0.06:
            yield index - 1
    if rng.random() < REREADING_PROBABILITY[sarcasm]:
        yield from range(rng.integers(3), len(words), 2)


def simulate_readers(items: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return the fixations of every simulated reader on `items`, drawn from `rng`."""
    return pd.DataFrame(
        {
            "item": item,
            "reader": reader,
            "word": word,
            "duration_ms": round(median_ms * DURATION_FACTOR[sarcasm] * rng.lognormal(0, 0.3)),
        }
        for item, text, sarcasm in items[["id", "text", "sarcasm"]].itertuples(index=False)
        for reader, median_ms in MEDIAN_FIXATION_MS.items()
        for word in sample_scanpath(text.split(), sarcasm, rng)
    )


def write_random_clip(path: Path, sarcastic: bool, rng: np.random.Generator) -> None:
    """Write a clip drawn from `rng` to `path`: bluer and lower in pitch if `sarcastic`."""
    frame_count = int(rng.integers(8, 16))
    colour = rng.integers(60, 180, 3) + np.array([0, 0, 70 * sarcastic])
    pitch_hz = rng.normal(140 if sarcastic else 200, 20)
    write_clip(
        path,
        generate_frames(colour.tolist(), frame_count),
        synthesize_voice(pitch_hz, frame_count / FPS),
    )


def main() -> None:
    """Write the tables and clips under `data/sample`."""
    rng = np.random.default_rng(0)
    topics = pd.read_csv(SAMPLE_DIR / "topics.csv")
    gaze_items = build_dialogues(topics[:-CLIP_TOPIC_COUNT], rng)
    clip_items = build_dialogues(topics[-CLIP_TOPIC_COUNT:], rng)
    tables = {
        "read/items.csv": gaze_items,
        "read/fixations.csv": simulate_readers(gaze_items, rng),
        "filmed/items.csv": clip_items,
    }
    for name, table in tables.items():
        (SAMPLE_DIR / name).parent.mkdir(exist_ok=True)
        table.to_csv(SAMPLE_DIR / name, index=False, lineterminator="\n")
    for item, sarcasm in clip_items[["id", "sarcasm"]].itertuples(index=False):
        write_random_clip(SAMPLE_DIR / f"filmed/utterance/{item}.mp4", sarcasm == "sarcastic", rng)
        write_random_clip(SAMPLE_DIR / f"filmed/context/{item}_c.mp4", False, rng)


if __name__ == "__main__":
    main()
