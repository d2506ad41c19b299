"""`turnloom compat`: the originals' flags, default paths and file names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from turnloom.compat import _scripts
from turnloom.processing import MpcBert

_Function = Callable[..., None]
_PATH = click.Path(path_type=Path)


@click.group("compat", context_settings={"show_default": True})
def command() -> None:
    """Stand in for an original script, with its flags and file names. Like them, these replace their outputs."""


def _setting(name: str) -> Callable[[_Function], _Function]:
    default = getattr(MpcBert, name)
    return click.option(f"--{name}", type=type(default), default=default)


@command.command("mpc-bert")
@click.option("--train_file", default="./data/ijcai2019/train.json")
@click.option("--output_file", type=_PATH, default="./data/pretraining_data.tfrecord")
@click.option("--vocab_file", default="./uncased_L-12_H-768_A-12/vocab.txt")
@click.option("--do_lower_case", type=bool, default=True, is_flag=False, flag_value="true")
@click.option("--nodo_lower_case", is_flag=True)
@_setting("max_seq_length")
@_setting("max_utr_length")
@_setting("max_utr_num")
@_setting("max_predictions_per_seq")
@_setting("max_predictions_per_seq_ar")
@_setting("max_predictions_per_seq_sr")
@_setting("max_predictions_per_seq_cd")
@click.option("--random_seed", "seed", default=MpcBert.seed)
@_setting("dupe_factor")
@_setting("masked_lm_prob")
def mpc_bert(
    train_file: str, output_file: Path, vocab_file: str, do_lower_case: bool, nodo_lower_case: bool, **settings: Any
) -> None:
    """MPC-BERT's create_pretraining_data.py."""
    lowers = do_lower_case and not nodo_lower_case
    recipe = MpcBert(tokenizer=Path(vocab_file), do_lower_case=lowers, original=True, **settings)
    _scripts.mpc_bert(recipe, train_file, output_file)


@command.command()
@click.option("--task", type=click.Choice(list(_scripts.TEXAR_TASKS), case_sensitive=False), default="MRPC")
@click.option("--pretrained_model_name", default="bert-base-uncased")
@click.option("--max_seq_length", default=128)
@click.option("--tfrecord_output_dir", type=_PATH, help="[default: the task's folder under data]")
def texar(**flags: Any) -> None:
    """Texar's prepare_data.py, with its update of ./config_data.py."""
    _scripts.texar(**flags)


@command.command()
@click.option("--data_path", type=_PATH, default="data/ubuntu", help="Holds train.txt, valid.txt and test.txt.")
@click.option("--word2vec_file", type=_PATH, help="[default: ubuntu.200d.word2vec in the data path]")
@click.option("--emb_size", type=int, help="Check that the vectors have this width.")
@click.option("--max_turn", default=10)
@click.option("--max_utterance_len", default=50)
def ioi(**flags: Any) -> None:
    """IoI's data_utils_record.py: three .tfrecords files, word_dict.pkl and word_emb_matrix.pkl."""
    _scripts.ioi(**flags)


@command.command()
@click.option("--data_path", type=_PATH, default="data/ubuntu", help="Holds train.txt, valid.txt and test.txt.")
@click.option(
    "--word2vec_file",
    type=_PATH,
    help="[default: ubuntu.200d.word2vec in the data path, or else counted words with random vectors]",
)
@click.option("--emb_size", type=click.IntRange(min=1), help="The width of the vectors.  [default: theirs, or 200]")
def dam(**flags: Any) -> None:
    """DAM's data.pkl, word2id and word_embedding.pkl, from text."""
    _scripts.dam(**flags)
