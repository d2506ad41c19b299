"""The chat recipe's settings, columns and steps."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, Column, fixed_dimensions
from turnloom._core.counts import counted, targets_of
from turnloom._core.description import Description, Measures, Style
from turnloom._core.draws import Draws
from turnloom._core.inputs import source_of
from turnloom._core.options import option, repeated_option
from turnloom._core.packed import MASK_GUARD
from turnloom._core.ragged import Array, Ragged, used_lengths
from turnloom._core.recipe import SOURCE_ROW, Resource, Row
from turnloom._core.roles import parsed
from turnloom._core.tables import RESPONSES
from turnloom._core.threads import without_collections
from turnloom.errors import SettingsError
from turnloom.processing._shared.grounding import GROUNDING_COLUMNS
from turnloom.processing._shared.labels import IGNORED, response_labels, unread_label
from turnloom.processing.chat.counting import count_columns, losses, not_shown
from turnloom.processing.chat.fitting import Fitted, Fitter
from turnloom.processing.chat.given import GivenTemplate, as_option_texts, day_of, option_values
from turnloom.processing.chat.prompting import draft_with_roles, has_roles, ids_before_reply, row_before_reply
from turnloom.processing.chat.reading import ReadingOptions, talks_of
from turnloom.processing.chat.styles import text_columns, text_rows, unfitted
from turnloom.processing.chat.talks import Talk
from turnloom.processing.chat.template import Templates
from turnloom.processing.chat.tokens import ChatTokens
from turnloom.processing.chat.trees import trees_of
from turnloom.processing.chat.with_roles import OPTIONS, role_columns
from turnloom.processing.toolkit.tokenizing.loading import load_tokenizer
from turnloom.processing.toolkit.tokenizing.recipe import TokenizingRecipe, tokenizer_option
from turnloom.processing.toolkit.tokenizing.spans import styled
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

_BYTES_AT_ONCE = 1 << 20  # so that memory does not grow with the length of the conversations
_USED = ("label", "group", "histories", *GROUNDING_COLUMNS)


@dataclass(frozen=True, kw_only=True)
class Chat(TokenizingRecipe):
    """A chat model's inputs, through the tokenizer's own chat template, with the loss on each reply once."""

    name = "chat"
    needs = ("utterances", "speakers")
    uses = (*_USED, "messages", "tools", "prompt", "completion", "system", OPTIONS, "reply_to", "is_response")
    keyed_by = ("messages", "prompt", "input_ids", "labels")
    default_corpus = "focus"
    window_rows = 256
    holds_gil = True

    tokenizer: Any = tokenizer_option(None)
    max_length: int = option(2048, "Tokens in a row, at most. A longer conversation goes on in another.", minimum=4)
    knowledge: Literal["gold", "ranked", "none"] = option(
        "gold", "In the system message: the right candidate, the five best paragraphs, or no knowledge."
    )
    train_on: Literal["last", "all"] | None = option(
        None, "Put the loss on a conversation's last reply, or on all turns of its speaker. By default, on each reply."
    )
    system_prompt: str = option("", "Text that opens the system message.")
    style: Literal["tokens", "messages", "prompt-completion"] = option(
        "tokens", "Token ids, or one of two forms of messages for other trainers."
    )
    packing: Literal[False, True, "tree"] = option(
        False,
        "Fill each row of --max-length with whole conversations. With tree, a prefix that they share stands once.",
    )
    context: Literal["all", "path"] = option("all", "Keep all turns of a row, or only the response's ancestors.")
    chat_template: str | Path | None = option(None, "A Jinja file, in the place of the tokenizer's chat template.")
    template_option: tuple[str, ...] = repeated_option("NAME=VALUE for the template, such as enable_thinking=false.")
    date: str = option("2026-01-01", "The day that a template prints for today, as YYYY-MM-DD.")
    on_error: Literal["stop", "skip"] = option(
        "stop", "Stop at a bad record or one that the template cannot show, or skip and count it."
    )

    def __post_init__(self) -> None:
        if isinstance(self.template_option, Mapping):
            object.__setattr__(self, "template_option", as_option_texts(self.template_option))
        super().__post_init__()
        option_values(self.template_option)
        object.__setattr__(self, "date", day_of(self.date).date().isoformat())
        if self.packing and self.style != "tokens":
            raise SettingsError(f"--packing joins tokens, and --style {self.style} has none. Leave out one of the two.")
        if self.context == "all" and self.train_on is None and self.style != "prompt-completion":
            object.__setattr__(self, "uses", (*self.uses, RESPONSES))  # or else each response comes as a row

    @cached_property
    def tokens(self) -> Tokenizer:
        """The loaded tokenizer, with the template of `chat_template` if there is one."""
        loaded = load_tokenizer(self.tokenizer, self.do_lower_case)
        if self.chat_template is None:
            return loaded
        return Tokenizer(loaded.name, loaded.backend, loaded.config | {"chat_template": self._given_template.source})

    def columns(self) -> list[Column]:
        if self.style != "tokens":
            return text_columns(self.style, self.input_split.features)
        pad, mask = self.tokens.find("pad"), self._marks
        ids = Column("input_ids", shape=("tokens",), pad=self.tokens.id("eos") if pad is None else pad, mask=mask)
        labels = Column("labels", shape=("tokens",), pad=IGNORED, mask=mask)
        if not self.packing:
            return [ids, Column("attention_mask", "int8", ("tokens",), mask=mask), labels]
        sizes = Column("seq_lengths", shape=("conversations",), is_tensor=False)
        return [ids, labels, Column("position_ids", shape=("tokens",), mask=mask), sizes, MASK_GUARD]

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        needed = ["utterances", "speakers", *["reply_to"] * (self.context == "path")]
        has_roles = "messages" in columns or ("prompt" in columns and "completion" in columns)
        return [] if has_roles else [name for name in needed if name not in columns]

    def encode(self, batch: pa.Table) -> pa.Table:
        size = max(len(batch) * _BYTES_AT_ONCE // max(batch.nbytes, 1), 1)
        return pa.concat_tables(self._encoded(batch.slice(start, size)) for start in range(0, max(len(batch), 1), size))

    @without_collections()
    def _encoded(self, batch: pa.Table) -> pa.Table:
        is_false = response_labels(batch, self.input_split) == 0
        by_row = talks_of(batch, self.input_split.features, self._reading, is_false)
        talks = [talk for own in by_row for talk in own]
        places = np.repeat(np.arange(len(batch)), list(map(len, by_row)))
        fitted = unfitted(talks) if self.tokenizer is None else self._fitted(talks)
        if fitted.faults and self.on_error == "stop":
            first = min(fitted.faults)
            raise not_shown(source_of(batch, places[first]), self.tokens.name, *fitted.faults[first])
        lost = losses(talks, fitted)
        if self.style == "tokens":
            rows, columns = fitted.rows, self._token_columns(fitted, len(lost))
        else:
            rows, columns = text_rows(fitted.rows, talks, self.columns(), len(lost))
        columns[SOURCE_ROW] = batch["index"].take(places[[*(row.talk for row in rows), *(at for at, _ in lost)]])
        return pa.table(columns | count_columns(talks, rows, lost))

    def _token_columns(self, fitted: Fitted, empty: int) -> dict[str, Any]:
        """With some `empty` rows at the end."""
        offsets = np.pad(fitted.ids.offsets, (0, empty), "edge")
        ids, labels = Ragged(fitted.ids.values, offsets), Ragged(fitted.labels.values, offsets)
        counts = self.tokens.count_tokens(ids) | {targets_of("loss"): labels.sums(labels.values != IGNORED)}
        return {"input_ids": ids.to_arrow(), "labels": labels.to_arrow(), **counts}

    def prompt(
        self,
        turns: Sequence[Any],
        speaker: str = "assistant",
        *,
        reply_to: int | None = None,
        tools: Any = None,
        **options: Any,
    ) -> list[int]:
        """Give the ids that training would have put before a speaker's next reply, for `model.generate`.

        Args:
            turns: A chat so far, as pairs of a speaker and a text or as rows of `load_messages`. It is cleaned and cut
                as for training. Or else messages with `role` and `content`.
            speaker: Who replies, in a chat.
            reply_to: The place of the turn that they answer, if that is not the last.
            tools: Those of messages with roles.
            **options: Those with which the chat was read, such as `keep_names` and `redact`.

        Example:
            ids = recipe.prompt([("Ann Lee", "Who is driving, Kim Park?")], "Kim Park")
        """
        if self.tokenizer is None:
            raise SettingsError("prompt gives token ids, so the recipe needs the tokenizer of your model.")
        if (turns := list(turns)) and has_roles(turns):
            draft = draft_with_roles(self._templates, turns, self.system_prompt.strip(), tools)
            return self._chat_tokens.encode([draft]).ids.to_lists()[0]
        row = row_before_reply(turns, speaker, reply_to, RESPONSES in self.uses, options)
        [[talk]] = talks_of(row, datasets.Features(), self._reading, np.zeros(1, bool))
        return ids_before_reply(talk, self._fitted([talk]))

    def combine(self, encoded: pa.Table, counts: Counter[str]) -> Iterable[pa.Table]:
        return trees_of(encoded, self.max_length, counts) if self.packs_trees else [encoded]

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        if self.style != "tokens":
            return {column.name: batch[column.name] for column in self.columns()}
        ids = Ragged.from_arrow(batch["input_ids"])
        if not self.packing:
            return {"input_ids": ids, "attention_mask": Ragged.filled(1, ids.lengths), "labels": batch["labels"]}
        places = Ragged.from_arrow(batch["position_ids"]).values if self.packs_trees else ids.places
        labels = Ragged.from_arrow(batch["labels"]).values
        return {
            "input_ids": ids,
            # A first token would be predicted from the end of the conversation before it.
            "labels": Ragged(np.where(places == 0, IGNORED, labels), ids.offsets),
            "position_ids": Ragged(places, ids.offsets),
            # TRL's collator would take a tree for one conversation. It fails on a negative length.
            "seq_lengths": Ragged(-ids.lengths if self.packs_trees else ids.lengths, np.arange(len(ids) + 1)),
            MASK_GUARD.name: np.zeros((len(ids), *fixed_dimensions(MASK_GUARD)), np.int8),
            counted("trees packed" if self.packs_trees else "conversations packed"): len(ids),
        }

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        if self.style != "tokens":
            turns = [parsed(turn) for name in ("messages", "prompt", "completion") for turn in row.get(name, ())]
            said = [" ".join(str(value) for key, value in turn.items() if key != "role") for turn in turns]
            return Description({f"{at} {turn['role']}": said[at] for at, turn in enumerate(turns)})
        ids = row["input_ids"][: int(used_lengths(np.array([row[self._marks]]))[0])]
        styles: list[Style] = ["plain" if label == IGNORED else "target" for label in row["labels"]]
        label = self.tokens.decode([label for label in row["labels"] if label != IGNORED])
        depths = row.get("position_ids", ())
        notes = [
            f"a branch after {own} tokens" * (0 < own <= before) for before, own in itertools.pairwise([0, *depths])
        ]
        return Description({"text": styled(self.tokens, ids, styles, notes), "label": label})

    def describe_batch(self, batch: Batch) -> Measures:
        if self.style != "tokens":
            return Measures()
        marks = batch[self._marks]
        return Measures(
            {"tokens": (marks.lengths if isinstance(marks, Ragged) else used_lengths(marks), self.max_length)}
        )

    @property
    def _marks(self) -> str:
        """The column whose last value other than 0 is a row's last token."""
        return "position_ids" if self.packing else "attention_mask"

    @cached_property
    def _given_template(self) -> GivenTemplate:
        return GivenTemplate(str(self.chat_template))

    @cached_property
    def _templates(self) -> Templates:
        return Templates(self.tokens, option_values(self.template_option), day_of(self.date))

    @property
    def _reading(self) -> ReadingOptions:
        return ReadingOptions(self.knowledge, self.system_prompt, self.context == "path", self.train_on)

    @cached_property
    def _chat_tokens(self) -> ChatTokens:
        return ChatTokens(self.tokens)

    def _fitted(self, talks: Sequence[Talk]) -> Fitted:
        return Fitter(talks, self._templates, self._chat_tokens, self.max_length, self.style != "messages").fit()

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().__getstate__().items() if name not in ("_templates", "_chat_tokens")
        }

    def idle_settings(self) -> dict[str, str]:
        idle = super().idle_settings()
        if self.style == "messages" and self.columns()[0].dtype == "messages":
            idle["train_on"] = "plain messages have no labels, which --style prompt-completion carries to TRL"
        if self.style != "tokens":
            idle |= dict.fromkeys(["chat_template", "template_option"], "TRL applies its own, and this only counts")
        if self.tokenizer is None:
            idle["max_length"] = "there is no --tokenizer to count with"
        elif self.template_option and (unused := self._templates.unused_options):
            idle["template_option"] = f"the chat template does not use {' or '.join(unused)}"
        if role_columns(self.input_split.features):
            idle["context"] = "rows with messages have no branches"
        if self.knowledge == "ranked" and not self._finds_knowledge:
            idle["knowledge"] = "the rows lack the columns knowledge and histories"
        return idle

    @property
    def assumes_reply(self) -> bool:
        return True

    def notices(self) -> list[str]:
        has_unused = "knowledge" in self.input_split.features and self.knowledge == "gold" and not self._finds_knowledge
        unused = "the column knowledge is not used; that takes histories, and candidates or --knowledge ranked"
        all_turns = (
            "by default TRL trains on every turn of --style messages, the users' too, and so does MLX. "
            "With --style prompt-completion they can train on each reply alone"
        )
        return unread_label(self.input_split) + [unused] * has_unused + [all_turns] * (self.style == "messages")

    @property
    def _finds_knowledge(self) -> bool:
        needed = ["knowledge"] if self.knowledge == "ranked" else ["knowledge_candidates", "knowledge_answer_index"]
        return all(name in self.input_split.features for name in ["histories", *needed])

    def row_lengths(self, encoded: pa.Table) -> dict[str, Array]:
        lengths = {"tokens": Ragged.from_arrow(encoded["input_ids"]).lengths}
        return lengths | ({"conversations": np.ones(len(encoded), np.int64)} if self.packing else {})

    @property
    def pack_length(self) -> int | None:
        return self.max_length if self.packing else None

    @property
    def packs_trees(self) -> bool:
        return self.packing == "tree"

    def resources(self) -> dict[str, Resource]:
        if self.tokenizer is None and self.style == "tokens":
            raise SettingsError(
                "The recipe chat needs the tokenizer of your model, such as --tokenizer "
                "HuggingFaceTB/SmolLM2-135M-Instruct. Only the other values of --style work without one."
            )
        given: dict[str, Resource] = {} if self.chat_template is None else {"chat_template": self._given_template}
        return given if self.tokenizer is None else given | super().resources()

    @classmethod
    def from_manifest(cls, settings: dict[str, Any], local_copy: Callable[[str], str]) -> Self:
        settings = settings | {"chat_template": None}  # the saved tokenizer has it
        return cls(**settings) if settings["tokenizer"] is None else super().from_manifest(settings, local_copy)
