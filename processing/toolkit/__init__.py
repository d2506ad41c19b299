"""What a recipe is built from. The names below are public; the modules that define them are not."""

from turnloom._core.baselines import Rule, share_right
from turnloom._core.counts import changed, counted, skipped, truncated
from turnloom._core.description import Description, Measures, Span, Turn
from turnloom._core.draws import Draws, hash_rows
from turnloom._core.inputs import parents_of, per_turn, read_numbers, read_texts, refuse
from turnloom._core.ragged import Ragged
from turnloom._core.roles import reply_text
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing._shared.words import hash_words
from turnloom.processing.toolkit.hard_negatives import HardNegatives
from turnloom.processing.toolkit.layout import Template
from turnloom.processing.toolkit.masking import mask_tokens
from turnloom.processing.toolkit.negatives import Negatives
from turnloom.processing.toolkit.objects import read_messages, read_objects, write_objects
from turnloom.processing.toolkit.responses import Responses
from turnloom.processing.toolkit.tokenizing.recipe import TokenizingRecipe, tokenizer_option
from turnloom.processing.toolkit.tokenizing.spans import describe_pair
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

__all__ = [
    "IGNORED",
    "Description",
    "Draws",
    "HardNegatives",
    "Measures",
    "Negatives",
    "Ragged",
    "Responses",
    "Rule",
    "Span",
    "Template",
    "Tokenizer",
    "TokenizingRecipe",
    "Turn",
    "changed",
    "counted",
    "describe_pair",
    "hash_rows",
    "hash_words",
    "mask_tokens",
    "parents_of",
    "per_turn",
    "read_messages",
    "read_numbers",
    "read_objects",
    "read_texts",
    "refuse",
    "reply_text",
    "share_right",
    "skipped",
    "tokenizer_option",
    "truncated",
    "write_objects",
]
