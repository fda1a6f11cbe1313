"""librosa's loader and vocal separation, a loop over segments, and openSMILE's prosody."""

import subprocess
from io import BytesIO
from pathlib import Path

import imageio_ffmpeg
import librosa
import numpy as np
import opensmile

from askance.core.config.features import AudioSettings

RATE = 22_050
WINDOW = 2048


def load_samples(clip: Path) -> np.ndarray:
    """Return the samples of `clip` at `RATE` Hz, through ffmpeg, since librosa cannot read mp4."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-i", str(clip), "-f", "wav", "-"]
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    return librosa.load(BytesIO(wav), sr=RATE)[0]


def separate_vocals(samples: np.ndarray) -> np.ndarray:
    """Return the foreground of `samples`, as in librosa's vocal separation example."""
    magnitude, phase = librosa.magphase(librosa.stft(samples))
    gap = int(librosa.time_to_frames(0.2, sr=RATE))
    # The default mode gives all candidates the same rank, and so does not keep the nearest.
    similar = librosa.decompose.nn_filter(
        magnitude, aggregate=np.median, metric="cosine", width=gap, mode="distance"
    )
    background = np.minimum(magnitude, similar)
    mask = librosa.util.softmask(magnitude - background, 10 * background, power=2)
    return librosa.istft(mask * magnitude * phase, length=len(samples))


class BaselineAudio:
    """Maps a clip's path to its acoustic vector, with the recipe in `settings`."""

    def __init__(self, settings: AudioSettings) -> None:
        self.settings = settings
        # The smallest set that holds prosody.
        self.smile = opensmile.Smile(opensmile.FeatureSet.GeMAPSv01b)

    def __call__(self, clip: Path) -> np.ndarray:
        return self.compute_vector(load_samples(clip))

    def compute_vector(self, samples: np.ndarray) -> np.ndarray:
        """Return the MFCC, mel and prosody values of `samples`, averaged over 1 s segments."""
        voice = separate_vocals(samples) if self.settings.separate_vocals else samples
        segments = [voice[i : i + RATE] for i in range(0, len(voice) - WINDOW + 1, RATE)]
        vectors = []
        for segment in segments:
            fmax = self.settings.max_frequency_hz
            mfcc = librosa.feature.mfcc(y=segment, sr=RATE, n_mfcc=128, fmax=fmax)
            mel = librosa.feature.melspectrogram(y=segment, sr=RATE, n_mels=128, fmax=fmax)
            mel = librosa.power_to_db(mel) if self.settings.mel_unit == "db" else mel
            prosody = self.smile.process_signal(segment, RATE).to_numpy()[0]
            vectors.append(np.concatenate([mfcc.mean(axis=1), mel.mean(axis=1), prosody]))
        return np.average(vectors, axis=0, weights=[len(segment) for segment in segments])
