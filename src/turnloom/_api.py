"""The names of `turnloom` itself."""

from turnloom import metrics
from turnloom._catalog.from_dataset import from_dataset
from turnloom._catalog.loading import load_dataset, load_messages
from turnloom._catalog.register import register
from turnloom._catalog.steps import by_response, clean, cut, dedupe, link, redact
from turnloom._checking.report import check
from turnloom._core.columns import Column
from turnloom._core.options import option
from turnloom._engine.mixture import mix
from turnloom._engine.prepare import prepare
from turnloom._output.build import build
from turnloom._output.hub import push
from turnloom._training.opening import stream
from turnloom._training.stream import Stream
from turnloom._training.tensorflow import read_tfrecords
from turnloom._viewer.notebook import show
from turnloom.builders import Corpus
from turnloom.errors import (
    InputError,
    OutputError,
    RecordError,
    SettingsError,
    StateError,
    TokenizerError,
    TurnloomError,
)
from turnloom.processing import (
    Addressee,
    BiEncoder,
    Chat,
    CrossEncoder,
    Dam,
    FocusBart,
    FocusGpt2,
    Glue,
    Ioi,
    MpcBert,
    Parent,
    Preference,
    Recipe,
    Seq2Seq,
    Speaker,
)
from turnloom.processing.conversations.split import split

__all__ = [
    "Addressee",
    "BiEncoder",
    "Chat",
    "Column",
    "Corpus",
    "CrossEncoder",
    "Dam",
    "FocusBart",
    "FocusGpt2",
    "Glue",
    "InputError",
    "Ioi",
    "MpcBert",
    "OutputError",
    "Parent",
    "Preference",
    "Recipe",
    "RecordError",
    "Seq2Seq",
    "SettingsError",
    "Speaker",
    "StateError",
    "Stream",
    "TokenizerError",
    "TurnloomError",
    "build",
    "by_response",
    "check",
    "clean",
    "cut",
    "dedupe",
    "from_dataset",
    "link",
    "load_dataset",
    "load_messages",
    "metrics",
    "mix",
    "option",
    "prepare",
    "push",
    "read_tfrecords",
    "redact",
    "register",
    "show",
    "split",
    "stream",
]
