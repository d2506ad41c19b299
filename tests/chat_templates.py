"""The chat templates that the installed TRL ships, each with a small tokenizer that has its special tokens."""

import datetime
import importlib.util
import re
from pathlib import Path

import datasets
import tokenizers
from tokenizers import decoders, models, pre_tokenizers

import turnloom
from turnloom._core.recipe import SplitInfo
from turnloom._engine.encoding import encode_batch
from turnloom._engine.settings import for_split

FOLDER = Path(importlib.util.find_spec("trl").origin).with_name("chat_templates")
NAMES = sorted(path.stem for path in FOLDER.glob("*.jinja") if not path.stem.endswith("_training"))
TEXT_NAMES = [name for name in NAMES if not re.fullmatch(r"idefics\d|llava_next|smolvlm", name)]

_TAG = re.compile(r"<[|｜]?/?[A-Za-z_▁]+[|｜]?>|\[/?[A-Z_]{3,}\]")
# These are no special tokens in their models' tokenizers either.
_ORDINARY = ("<think>", "</think>")


def source_of(name):
    return (FOLDER / f"{name}.jinja").read_text("utf-8")


def twin_of(name):
    """TRL's copy with `{% generation %}` marks, if it has one."""
    return source_of(f"{name}_training") if (FOLDER / f"{name}_training.jinja").exists() else None


def tokenizer_for(source):
    """A token for each byte, and one for each tag that the template writes."""
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_tokens(list(_ORDINARY))
    backend.add_special_tokens(sorted({"<bos>", "<eos>", *_TAG.findall(source)} - {*_ORDINARY}))
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<bos>", eos_token="<eos>", chat_template=source)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def call(place, id="a1b2c3d4e"):
    return {"id": id, "type": "function", "function": {"name": "tide", "arguments": {"place": place}}}


def result(content, id="a1b2c3d4e"):
    return said("tool", content, name="tide", tool_call_id=id)


PARAMETERS = {"type": "object", "properties": {"place": {"type": "string", "description": "A port."}}}
TOOLS = [{"type": "function", "function": {"name": "tide", "description": "Gives the tide.", "parameters": PARAMETERS}}]
PLAIN = [said("user", "Tea?"), said("assistant", "Yes, café."), said("user", "Milk?"), said("assistant", "No milk.")]
ASKED, CALLED = said("user", "High water?"), said("assistant", "", tool_calls=[call("Brest")])
CONVERSATIONS = {
    "plain": PLAIN,
    "system": [said("system", "Be brief."), *PLAIN],
    "call": [ASKED, CALLED],
    "tool": [ASKED, CALLED, result("At 4."), said("assistant", "It is at four."), *PLAIN[2:]],
    "two calls": [
        *(ASKED, said("assistant", "Looking.", tool_calls=[call("Brest"), call("Cork", "f5g6h7i8j")])),
        *(result("At 4."), result("At 5.", "f5g6h7i8j"), said("assistant", "Four and five.")),
    ],
    "reasoning": [
        message | dict.fromkeys(["reasoning_content", "thinking"] * (at % 2), f"Thought {at}.")
        for at, message in enumerate(PLAIN)
    ],
    "think tags": [
        message | {"content": f"<think>\nThought {at}.\n</think>\n\n" * (at % 2) + message["content"]}
        for at, message in enumerate(PLAIN)
    ],
}
FEATURES = datasets.Features(dict.fromkeys(["messages", "tools"], datasets.List(datasets.Json())))


def encoded(tokenizer, rows, **settings):
    """With the skipped rows and their flags."""
    usual = {"max_length": 99_999, "on_error": "skip", "date": datetime.date.today().isoformat()}  # as theirs has it
    recipe = for_split(turnloom.Chat(tokenizer=tokenizer, **usual | settings), SplitInfo("train", FEATURES))
    batch = datasets.Dataset.from_list(rows, features=FEATURES).with_format("arrow")[:]
    return encode_batch(batch, range(len(rows)), recipe).to_pylist()
