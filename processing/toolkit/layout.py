"""Where the special tokens go around one text or two."""

from typing import NamedTuple, TypeAlias

import numpy as np
import tokenizers

from turnloom._core.ragged import Array, Ragged
from turnloom.errors import SettingsError
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

_FIRST, _SECOND = -1, -2  # stand for the texts among token ids
_Pieces: TypeAlias = list[tuple[int, int]]  # token ids or texts, each with its segment


class Template:
    """Lays out pairs of texts as padded model inputs. A row whose second text is empty is laid out as a single text.

    Args:
        tokenizer: Gives the special tokens, and where they go.
        width: Tokens in a sequence, special ones included.
        bert: Use CLS a SEP b SEP, whatever the tokenizer's own template is.

    Example:
        template = Template(self.tokens, 128)
        ids, mask, segments = template.fill(*template.cut(contexts, responses))
    """

    def __init__(self, tokenizer: Tokenizer, width: int, *, bert: bool = False) -> None:
        self._single, self._pair = _pieces(tokenizer, bert)
        self._width, self._pad = width, tokenizer.id("pad")
        self.room, self._pair_room = width - (len(self._single) - 1), width - (len(self._pair) - 2)
        if self._pair_room < 2:
            raise SettingsError(
                f"{width} tokens leave no room beside this tokenizer's special ones. Raise --max-seq-length."
            )

    def cut(self, first: Ragged, second: Ragged) -> tuple[Ragged, Ragged]:
        """Make each pair fit, as BERT does: the longer text loses its last token, and the second does on a tie."""
        beside_second = np.maximum(self._pair_room - second.lengths, (self._pair_room + 1) // 2)
        first = first.head(np.where(second.lengths > 0, beside_second, self.room))
        return first, second.head(self._pair_room - first.lengths)

    def wrap(self, texts: Ragged) -> Ragged:
        """Put the special tokens around single texts, with no cutting or padding. `room` tokens fit."""
        return Ragged.join(*(texts if piece == _FIRST else piece for piece, _ in self._single))

    def fill(self, first: Ragged, second: Ragged) -> tuple[Array, Array, Array]:
        """Return the ids, the attention mask and the segment ids of pairs that fit."""
        is_pair = second.lengths > 0
        ids = np.empty((len(first), self._width), np.int32)
        mask, segments = np.zeros((2, *ids.shape), np.int8)
        for pieces, rows in [(self._single, np.flatnonzero(~is_pair)), (self._pair, np.flatnonzero(is_pair))]:
            texts = {_FIRST: first.take(rows), _SECOND: second.take(rows)}
            tokens = Ragged.join(*(texts.get(piece, piece) for piece, _ in pieces))
            types = (Ragged.filled(kind, texts[piece].lengths) if piece in texts else kind for piece, kind in pieces)
            ids[rows], segments[rows] = tokens.pad(self._width, self._pad), Ragged.join(*types).pad(self._width)
            mask[rows] = np.arange(self._width) < tokens.lengths[:, None]
        return ids, mask, segments


class PairMarks(NamedTuple):
    """The special tokens before, between and after two texts, each with its segment."""

    opening: _Pieces
    middle: _Pieces
    closing: _Pieces

    @classmethod
    def of(cls, tokenizer: Tokenizer, bert: bool) -> "PairMarks":
        """Where the tokenizer numbers no segments, the second text and what closes it are segment 1."""
        pair = _pieces(tokenizer, bert)[1]
        first, second = ([token for token, _ in pair].index(text) for text in (_FIRST, _SECOND))
        if second == first + 1:
            return cls.of(tokenizer, bert=True)  # which names the token that it lacks
        closing = [(token, segment or 1) for token, segment in pair[second + 1 :]]
        return cls(pair[:first], pair[first + 1 : second], closing)

    def segments_in(self, ids: Array, mask: Array) -> Array:
        """For rows that have no column of segments. No text holds a special token, so the first one ends it."""
        after_opening = np.arange(ids.shape[-1]) >= len(self.opening)
        middle = ((ids == self.middle[0][0]) & after_opening).argmax(axis=-1, keepdims=True)
        segments: Array = (np.arange(ids.shape[-1]) >= middle + len(self.middle)) * mask
        return segments


def _pieces(tokenizer: Tokenizer, bert: bool) -> tuple[_Pieces, _Pieces]:
    """Those of one text and of a pair. BERT's stand in for a template that would put nothing between two texts."""
    single, pair = _own(tokenizer)
    tokens = [token for token, _ in pair]
    is_parted = tokens.index(_SECOND) > tokens.index(_FIRST) + 1
    can_part = None not in (tokenizer.find("cls"), tokenizer.find("sep"))
    return _berts(tokenizer) if bert or (can_part and not is_parted) else (single, pair)


def _berts(tokenizer: Tokenizer) -> tuple[_Pieces, _Pieces]:
    single = [(tokenizer.id("cls"), 0), (_FIRST, 0), (tokenizer.id("sep"), 0)]
    return single, [*single, (_SECOND, 1), (tokenizer.id("sep"), 1)]


def _own(tokenizer: Tokenizer) -> tuple[_Pieces, _Pieces]:
    """Found by letting the tokenizer's post-processor wrap texts of one token."""
    probe = tokenizers.Tokenizer(tokenizers.models.WordLevel({"text": 0}, "text"))
    if tokenizer.backend.post_processor is not None:
        probe.post_processor = tokenizer.backend.post_processor

    def pieces(*texts: str) -> _Pieces:
        wrapped, slots = probe.encode(*texts), iter([_FIRST, _SECOND])
        found = zip(wrapped.ids, wrapped.type_ids, wrapped.special_tokens_mask, strict=True)
        return [(token if special else next(slots), kind) for token, kind, special in found]

    return pieces("text"), pieces("text", "text")
