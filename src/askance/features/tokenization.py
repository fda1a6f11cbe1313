"""Alignment of word indices to token indices."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from askance.core.errors import AskanceError, format_list


@dataclass(frozen=True)
class TokenizedText:
    """A text's token `ids`, and in `tokens_of_word` the token indices of each word."""

    ids: list[int]
    tokens_of_word: list[list[int]]

    def map_to_tokens(self, scanpath: np.ndarray) -> np.ndarray:
        """Return the token indices of each word index in `scanpath`, in fixation order."""
        tokens = [token for word in scanpath for token in self.tokens_of_word[word]]
        return np.array(tokens, dtype=np.int64)


def validate_token_count(tokenizer: Any, names: Iterable[str], tokens: Iterable[Sized]) -> None:
    """Raise an error with the `names` of the texts whose `tokens` exceed `tokenizer`'s limit."""
    limit = tokenizer.model_max_length
    if overlong := [name for name, ids in zip(names, tokens, strict=True) if len(ids) > limit]:
        raise AskanceError(
            f"these texts exceed the limit of {limit} tokens for {tokenizer.name_or_path}, "
            f"so shorten or split them: {format_list(overlong)}"
        )


def tokenize_words(tokenizer: Any, texts: Mapping[str, Sequence[str]]) -> list[TokenizedText]:
    """Tokenize each text's words as one space-separated string, as in pretraining.

    Args:
        tokenizer: A transformers tokenizer. One that is not fast tokenizes each word separately.
        texts: The words of each text, keyed by the names used in errors.
    """
    if not getattr(tokenizer, "is_fast", False):
        tokenized = [_tokenize_without_offsets(tokenizer, words) for words in texts.values()]
        validate_token_count(tokenizer, texts, [text.ids for text in tokenized])
        return tokenized
    strings = [" ".join(words) for words in texts.values()]
    encoded = tokenizer(strings, return_offsets_mapping=True, verbose=False)
    validate_token_count(tokenizer, texts, encoded.input_ids)
    tokenized = []
    for index, words in enumerate(texts.values()):
        # A whitespace-only token ends where the next word starts, and is assigned to that word.
        next_starts = np.cumsum([len(word) + 1 for word in words])
        tokens_of_word: list[list[int]] = [[] for _ in words]
        sequence_ids = encoded.sequence_ids(index)
        for token, (_, end) in enumerate(encoded.offset_mapping[index]):
            if sequence_ids[token] is not None:
                tokens_of_word[np.searchsorted(next_starts, end, side="right")].append(token)
        tokenized.append(TokenizedText(encoded.input_ids[index], tokens_of_word))
    return tokenized


def _tokenize_without_offsets(tokenizer: Any, words: Sequence[str]) -> TokenizedText:
    # The leading space matters to tokenizers that encode whitespace.
    strings = [f" {word}" if index else word for index, word in enumerate(words)]
    word_ids = [tokenizer.encode(text, add_special_tokens=False, verbose=False) for text in strings]
    encoded = tokenizer.prepare_for_model(
        list(chain(*word_ids)), return_special_tokens_mask=True, verbose=False
    )
    indices = (index for index, special in enumerate(encoded.special_tokens_mask) if not special)
    return TokenizedText(encoded.input_ids, [list(islice(indices, len(ids))) for ids in word_ids])
