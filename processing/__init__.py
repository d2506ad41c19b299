"""One recipe per kind of model input. A recipe knows no file format."""

from turnloom._core.options import document_options
from turnloom._core.recipe import Recipe
from turnloom.processing.bi_encoder import BiEncoder
from turnloom.processing.chat import Chat
from turnloom.processing.cross_encoder import CrossEncoder
from turnloom.processing.dam import Dam
from turnloom.processing.focus import FocusBart, FocusGpt2
from turnloom.processing.glue import Glue
from turnloom.processing.ioi import Ioi
from turnloom.processing.mpc_bert import MpcBert
from turnloom.processing.parent import Parent
from turnloom.processing.preference import Preference
from turnloom.processing.seq2seq import Seq2Seq
from turnloom.processing.turn_labels import Addressee, Speaker

__all__ = [
    "Addressee",
    "BiEncoder",
    "Chat",
    "CrossEncoder",
    "Dam",
    "FocusBart",
    "FocusGpt2",
    "Glue",
    "Ioi",
    "MpcBert",
    "Parent",
    "Preference",
    "Recipe",
    "Seq2Seq",
    "Speaker",
]

_EXAMPLES: dict[type[Recipe], str] = {
    MpcBert: 'dupe_factor=5, objectives=("mlm", "rur")',
    Addressee: "max_utr_num=10",
    Speaker: "max_utr_num=10",
    CrossEncoder: "negatives=4",
    BiEncoder: "hard_negatives=1",
    Parent: "max_utr_num=21",
    Ioi: 'vectors="word2vec.txt"',
    Dam: 'vocabulary="words.txt"',
    Glue: 'style="transformers"',
    FocusGpt2: "max_history=3",
    FocusBart: "knowledge_in_input=True",
    Chat: 'tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct"',
    Seq2Seq: 'tokenizer="facebook/bart-base"',
    Preference: "min_vote_gap=10",
}
_RECIPES = {recipe.name: recipe for recipe in _EXAMPLES}

for _recipe, _settings in _EXAMPLES.items():
    document_options(_recipe, _recipe, f"turnloom.prepare(rows, turnloom.{_recipe.__name__}({_settings}))")
