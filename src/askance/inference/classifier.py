"""An exported model of sarcasm, sentiment or any other label."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd
from scipy.special import softmax

from askance.core.runtime import Runtime
from askance.data.user_input import File, UserInput
from askance.inference.loaded_pipeline import LoadedPipeline
from askance.models.state import ModelState

Prediction = dict[str, Any]
# Up to here, casting the pretrained weights to bf16 would take longer than it saves.
_MAX_FP32_WORD_COUNT = 100


class Classifier:
    """The model in `state`, to run on `runtime`, with its `classes` and `metadata`.

    If the requested `precision` was auto, a short input runs in fp32.
    """

    def __init__(self, state: ModelState, runtime: Runtime, precision: str = "auto") -> None:
        self.metadata: dict[str, Any] = state.metadata
        self.classes: list[str] = state.metadata["classes"]
        self._get_pipeline, self._runtime = cache(partial(LoadedPipeline, state)), runtime
        self._max_fp32_words = _MAX_FP32_WORD_COUNT if precision == "auto" else 0

    def predict(
        self,
        texts: str | Iterable[str],
        *,
        context: Sequence[Any] | None = None,
        clips: File | Sequence[File] | None = None,
        context_clips: File | Sequence[File] | None = None,
        fixations: File | pd.DataFrame | None = None,
        encoding: str | None = None,
    ) -> list[Prediction]:
        """Return each text's `label` and `probabilities`, or each `reader`'s if it reads fixations.

        Args:
            texts: One string, or several.
            context: For each text, its earlier turns, oldest first.
            clips: For each text, the path of its clip.
            context_clips: For each text, the path of the clip before it.
            fixations: A table of item, reader, word and duration_ms. The first text is item 1.
            encoding: The encoding of the file `fixations`, if it is not Unicode.
        """
        user_input = UserInput.from_texts(texts, context, clips, context_clips, fixations, encoding)
        return list(self.stream_predictions(user_input))

    def predict_table(
        self,
        table: File,
        *,
        fixations: File | pd.DataFrame | None = None,
        encoding: str | None = None,
    ) -> Iterator[Prediction]:
        """Yield the same with an `id`, for each row of the file `table` and its `fixations`.

        `encoding` applies to a file that is not Unicode.
        """
        user_input = UserInput.from_table(table, fixations, encoding)
        return self.stream_predictions(user_input, with_ids=True)

    def stream_predictions(
        self, user_input: UserInput, *, with_ids: bool = False
    ) -> Iterator[Prediction]:
        """Validate all of `user_input`, then yield its predictions, with an `id` if `with_ids`."""
        is_small = user_input.samples.word_counts.sum() <= self._max_fp32_words
        runtime = replace(self._runtime, precision="fp32") if is_small else self._runtime
        with runtime.activate():
            pipeline, presence = self._get_pipeline(runtime), user_input.get_presence().any()
            if unused := sorted({*presence.index[presence]} - {*pipeline.inputs}):
                warnings.warn(f"this model reads no {' or '.join(unused)}", stacklevel=3)
            if "fixations" in unused:
                user_input = replace(user_input, fixations=user_input.fixations[:0])
            user_input = user_input.clean_texts() if self.metadata["cleans_text"] else user_input
            for chunk in user_input.split_chunks():
                pipeline.validate_input(chunk)
        return (
            prediction
            for chunk in user_input.split_chunks()
            for prediction in self._predict_chunk(runtime, chunk, with_ids)
        )

    def _predict_chunk(
        self, runtime: Runtime, chunk: UserInput, with_ids: bool
    ) -> Iterator[Prediction]:
        pipeline, samples = self._get_pipeline(runtime), chunk.samples
        with runtime.activate():
            logits = pipeline.predict_logits(chunk).astype(float) / self.metadata["temperature"]
        rows = samples.rows.assign(
            text=chunk.items["original_text"].to_numpy()[samples.item_indices]
        )
        for row, values in zip(rows.itertuples(), softmax(logits, axis=1), strict=True):
            prediction = {"id": row.item, "text": row.text} if with_ids else {"text": row.text}
            if "fixations" in pipeline.inputs:
                prediction["reader"] = None if pd.isna(row.reader) else row.reader
            probabilities = dict(zip(self.classes, values.tolist(), strict=True))
            label = self.classes[values.argmax()]
            yield prediction | {"label": label, "probabilities": probabilities}
