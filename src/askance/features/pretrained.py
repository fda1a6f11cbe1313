"""Pretrained models, pinned to the revision that results record."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import getmembers
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import disable_progress_bars, progress_bar_states
from transformers import logging

from askance.core.cache import compute_fingerprint
from askance.core.errors import AskanceError
from askance.core.files import hash_file
from askance.core.runtime import Runtime

_MAX_ETAG_TIMEOUT_SECONDS = 86_400
# These number positions from `pad_token_id + 1`, and count the unused ones in
# `max_position_embeddings`. BART and OPT also have an offset, but do not count it.
_OFFSET_MODEL_TYPES = {
    *("camembert", "data2vec-text", "esm", "ibert", "layoutlmv3", "lilt", "longformer", "luke"),
    *("markuplm", "roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"),
}
_MPNET_OFFSET = 2  # MPNet ignores `pad_token_id`
# A tokenizer that is not fast gets None as the path of a missing file, and tries to read it.
_MISSING_VOCABULARY_ERRORS = (AttributeError, TypeError)
_RNG_LOCK, _SETTINGS_LOCK = threading.Lock(), threading.Lock()
_restore_stack, _active_count = ExitStack(), 0


@contextmanager
def override_hub_settings() -> Iterator[None]:
    """Silence transformers and cap the Hugging Face Hub's ETag timeout within a block.

    Use it around any direct `from_pretrained` call. Some mirrors set `HF_HUB_ETAG_TIMEOUT` to
    years, and opening a connection overflows above 24 days. Warnings and progress bars are disabled
    because loading reports every unused head; `Checkpoint.load_model` checks for missing weights
    itself.

    The settings are process-wide. Blocks may nest, or overlap in threads: the caller's values are
    restored when the last one exits.
    """
    global _active_count
    try:
        with _SETTINGS_LOCK:
            _active_count += 1
            if _active_count == 1:
                _apply_overrides(_restore_stack)
        yield
    finally:
        with _SETTINGS_LOCK:
            _active_count -= 1
            if _active_count == 0:
                _restore_stack.close()


def _apply_overrides(stack: ExitStack) -> None:
    """Apply the overrides, and push callbacks that restore the previous values onto `stack`.

    The libraries' `enable_*` functions cannot restore them: they discard per-group settings.
    """
    stack.callback(logging.set_verbosity, logging.get_logger().level)
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs))
    stack.callback(logging.set_tqdm_hook, hook)
    stack.callback(progress_bar_states.update, progress_bar_states.copy())
    stack.callback(progress_bar_states.clear)
    disable_progress_bars()
    stack.callback(setattr, constants, "HF_HUB_ETAG_TIMEOUT", constants.HF_HUB_ETAG_TIMEOUT)
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_ETAG_TIMEOUT_SECONDS)


@dataclass(frozen=True)
class Checkpoint:
    """A Hub model or local directory `name`, at a `revision`: a commit or a content hash."""

    name: str
    revision: str

    @classmethod
    def resolve(cls, reference: str) -> "Checkpoint":
        """Pin `reference`, a directory or Hub model given as `name` or `name@revision`."""
        name, _, revision = reference.rpartition("@")
        if not name or Path(reference).is_dir():
            name, revision = reference, ""
        if Path(name).is_dir():
            files = sorted(file for file in Path(name).iterdir() if file.is_file())
            digest = compute_fingerprint([(file.name, hash_file(file)) for file in files])
            if revision not in ("", digest):
                raise AskanceError(f"the directory {name} has revision {digest}, not {revision}")
            return cls(name, digest)
        download_config = partial(hf_hub_download, name, "config.json", revision=revision or None)
        with override_hub_settings(), _translate_load_errors(reference):
            try:
                config = download_config()
            except httpx.ProxyError:  # the hub falls back to its cache on every other failure
                config = download_config(local_files_only=True)
        return cls(name, Path(config).parent.name)

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"

    def get_metadata(self) -> dict[str, str]:
        """Return the name and revision, as stored with extracted features."""
        return {"encoder": self.name, "revision": self.revision}

    @override_hub_settings()
    def load(self, kind: Any, **options: Any) -> Any:
        """Return `kind.from_pretrained(**options)` for the transformers `Auto` class `kind`."""
        options |= {"revision": self.revision}
        # A revision never changes, so its cached files need no request. Offline, transformers
        # would retry for half a minute on each optional file that the model lacks.
        if not Path(self.name).is_dir():
            with suppress(OSError, ValueError, *_MISSING_VOCABULARY_ERRORS):
                component = kind.from_pretrained(self.name, local_files_only=True, **options)
                if kind is not transformers.AutoTokenizer or self._has_cached_vocabulary(component):
                    return component
        with _translate_load_errors(self.name):
            return kind.from_pretrained(self.name, **options)

    def _has_cached_vocabulary(self, tokenizer: Any) -> bool:
        """Check the cache, since a tokenizer loads without an error when its files are missing."""
        cached = {
            file: isinstance(try_to_load_from_cache(self.name, file, revision=self.revision), str)
            for file in ("tokenizer.json", *tokenizer.vocab_files_names.values())
        }
        return cached.pop("tokenizer.json") or (bool(cached) and all(cached.values()))

    def load_config(self) -> Any:
        """Return the model's transformers configuration."""
        return self.load(transformers.AutoConfig)

    def load_model(self, kind: Any = transformers.AutoModel, **options: Any) -> Any:
        """Load the model in evaluation mode, leaving the global RNG state unchanged.

        `kind` and `options` are as in `load`. Missing weights are an error, except the pooler's.
        """
        # Loading may draw random numbers. Overlapping forks would restore each other's states.
        with _RNG_LOCK, torch.random.fork_rng(devices=[]):
            model, info = self.load(kind, output_loading_info=True, **options)
        if missing := sorted(key for key in info["missing_keys"] if not key.startswith("pooler.")):
            raise AskanceError(f"{self.name} has no weights for {missing[0]}: they would be random")
        return model.eval()

    def load_encoder(self, runtime: Runtime) -> Any:
        """Load the model without its decoder, on the device and in the dtype of `runtime`."""
        options = {"decoder_layers": 0} if hasattr(self.load_config(), "decoder_layers") else {}
        model = self.load_model(dtype=runtime.dtype, **options)
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        return encoder.to(runtime.device)

    def load_tokenizer(self) -> Any:
        """Load the tokenizer, with `model_max_length` capped at the model's token limit."""
        config = self.load_config()
        if not hasattr(config, "max_position_embeddings"):
            kind = f"model_type {config.model_type}"
            raise AskanceError(f"{self.name} is not a text encoder like BERT or BART; got {kind}")
        try:
            tokenizer = self.load(transformers.AutoTokenizer)
        except _MISSING_VOCABULARY_ERRORS:
            tokenizer = None
        except ImportError as error:
            cause = " ".join(str(error).split())
            raise AskanceError(f"cannot load the tokenizer of {self.name}: {cause}") from None
        if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_tokens):
            # Without its files, a fast tokenizer loads with only the special tokens.
            raise AskanceError(
                f"the tokenizer of {self.name} has no vocabulary. Load it once online or, if it "
                "is a directory, save the tokenizer there"
            )
        # BERTweet's tokenizer saves its merges without the counts that it strips when loading.
        merges = getattr(tokenizer, "bpe_ranks", ())
        if merges and all(len(merge) < 2 for merge in merges):
            raise AskanceError(
                f"the merges of {self.name} lack their counts, so words would be split into "
                "characters. Replace its bpe.codes with the original model's"
            )
        if config.max_position_embeddings > 0:  # XLNet has no limit, and reports -1
            limit = config.max_position_embeddings - _get_position_offset(config)
            tokenizer.model_max_length = min(tokenizer.model_max_length, limit)
        return tokenizer


class LazyLoadMixin:
    """Omits cached properties from pickles, so that each worker loads the model itself."""

    def __getstate__(self) -> dict[str, Any]:
        lazy = [name for name, member in getmembers(type(self)) if type(member) is cached_property]
        return {name: value for name, value in vars(self).items() if name not in lazy}


def _get_position_offset(config: Any) -> int:
    """Return how many of `config.max_position_embeddings` precede the first token's position."""
    if config.model_type == "mpnet":
        return _MPNET_OFFSET
    return config.pad_token_id + 1 if config.model_type in _OFFSET_MODEL_TYPES else 0


@contextmanager
def _translate_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, httpx.ProxyError) as error:
        raise AskanceError(
            f"cannot load the model {name}: {str(error).strip().splitlines()[0]}\n"
            "Check the name and the connection, or give a directory that contains the model."
        ) from None
