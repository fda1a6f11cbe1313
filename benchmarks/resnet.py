"""A ResNet-152 vector for each clip's five key frames."""

from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from askance.features.pretrained import Checkpoint
from askance.features.video.resnet import FrameEncoder
from benchmarks.baselines.resnet import BaselineResNet
from benchmarks.benchmark import Benchmark, Options, Run, compute_cosines
from benchmarks.encoders import get_resnet_152


class ResNet(Benchmark):
    """askance's frame encoder against transformers in fp32, one frame at a time."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        model, self.encoder = get_resnet_152(options)
        round_count, clip_count = (2, 1) if options.toy else (4, 8)
        shape = (round_count, clip_count, 5, 3, 224, 224)
        self.rounds = list(np.random.default_rng(0).standard_normal(shape, np.float32))
        self.warm_up = self.rounds[0][:1]
        self.description = f"{round_count * clip_count} sets of 5 generated frames; {model}"

    def load_askance(self) -> Run:
        """Return a function from each clip's frames to its vector, with `FrameEncoder`."""
        encoder = FrameEncoder(Checkpoint.resolve(self.encoder), self.get_runtime())
        return lambda clips: [encoder.encode_frames(frames) for frames in clips]

    def load_baseline(self) -> Run:
        """Return a function from each clip's frames to its vector, with `BaselineResNet`."""
        encoder = BaselineResNet(self.encoder, self.get_device())
        return lambda clips: [encoder(frames) for frames in clips]

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the lowest cosine between a clip's vectors in `ours` and `baseline`."""
        return {"lowest_cosine": compute_cosines(ours, baseline).min()}

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether every clip's cosine in `agreement` is at least 0.999."""
        return agreement["lowest_cosine"] >= 0.999

    def count_flop(self) -> float:
        """Return the FLOP count of one clip's forward pass, times the number of clips."""
        model = Checkpoint.resolve(self.encoder).load_model()
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            model(torch.from_numpy(self.warm_up[0]))
        return counter.get_total_flops() * sum(map(len, self.rounds))


BENCHMARK = ResNet
