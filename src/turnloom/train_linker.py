"""Train the weights that `turnloom.link` ships with, on the logs of Kummerfeld et al. (2019). This needs torch.

python -m turnloom.train_linker irc-disentanglement/data/train weights.npz
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from turnloom._catalog.loading import load_messages
from turnloom._core.arrow import flags, with_columns
from turnloom._core.counts import Counts
from turnloom._core.ragged import Array, nest, numbers, offsets_of, one_chunk
from turnloom.processing.messages.clean import clean
from turnloom.processing.messages.linker.candidates import KINDS, PAIR_FEATURES, RELATION
from turnloom.processing.messages.linker.log import LEVELS, MESSAGE_FEATURES, Log, log_of
from turnloom.processing.messages.linker.network import SECOND_WIDTH, WIDTH, Decoder, Weights
from turnloom.processing.messages.linker.predicting import given_places, line_of
from turnloom.processing.messages.pipeline import linked
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.table import chat_numbers, microseconds, times_of
from turnloom.processing.messages.threads import first_rows

_BATCH, _RATE = 256, 3e-3


class View(NamedTuple):
    """The logs as they are, or changed to look like other chats. `truth` has the place of each message's parent."""

    log: Log
    truth: Array
    is_labelled: Array


class Examples(NamedTuple):
    """`replies` and `candidates` are rows of `messages`, which holds features. A label is a slot."""

    messages: torch.Tensor
    replies: torch.Tensor
    candidates: torch.Tensor
    pairs: torch.Tensor
    labels: torch.Tensor


class Network(torch.nn.Module):
    """What is rare learns from what is like it.

    A level's vector is its own plus a sum over the levels below, and each kind of pair adds its layers to shared ones.
    """

    def __init__(self) -> None:
        super().__init__()
        self.sizes, kinds = [MESSAGE_FEATURES, MESSAGE_FEATURES, PAIR_FEATURES], 1 + KINDS.max() + 1
        self.own, self.steps = (torch.nn.Parameter(0.03 * torch.randn(sum(self.sizes), LEVELS, WIDTH)) for _ in "ab")
        self.second = torch.nn.Parameter(0.1 * torch.randn(WIDTH, kinds, SECOND_WIDTH))
        self.second_bias = torch.nn.Parameter(torch.zeros(kinds, SECOND_WIDTH))
        self.output = torch.nn.Parameter(0.1 * torch.randn(kinds, SECOND_WIDTH) * (torch.arange(kinds) == 0)[:, None])

    def layers(self) -> list[torch.Tensor]:
        """In the order of `Weights`."""
        by_kind = [own[..., :1, :] + own[..., 1:, :] for own in (self.second, self.second_bias, self.output)]
        return [*(self.own + 0.6 * self.steps.cumsum(1)).split(self.sizes), *by_kind]

    def forward(self, examples: Examples, rows: torch.Tensor) -> torch.Tensor:
        """For training alone. Whole features drop out, alike for all candidates of a message."""
        replies, candidates, pairs, second, second_bias, output = self.layers()
        chosen = examples.candidates[rows]
        owners, slots = torch.nonzero((chosen >= 0) | (torch.arange(chosen.shape[1]) == 0), as_tuple=True)

        def summed(table: torch.Tensor, levels: torch.Tensor, dropout: float, own: torch.Tensor) -> torch.Tensor:
            kept = torch.dropout(torch.ones(len(rows), len(table)), dropout, True)[own]
            places = levels.long() + LEVELS * torch.arange(len(table))
            return torch.zeros(len(levels), LEVELS * len(table)).scatter_(1, places, kept) @ table.flatten(0, 1)

        levels, messages = examples.pairs[rows[owners], slots], examples.messages
        hidden = summed(replies, messages[examples.replies[rows]], 0.3, torch.arange(len(rows)))[owners]
        hidden = hidden + summed(candidates, messages[chosen[owners, slots]], 0.3, owners) * (slots > 0)[:, None]
        hidden = (hidden + summed(pairs, levels, 0.2, owners)).relu()
        by_kind = (((hidden @ second.flatten(1)).view(-1, *output.shape) + second_bias).relu() * output).sum(2)
        logits = by_kind[torch.arange(len(levels)), torch.from_numpy(KINDS)[levels[:, RELATION].long()]]
        return torch.full(chosen.shape, -torch.inf).index_put((owners, slots), logits)

    def weights(self) -> Weights:
        """Rounded as they are stored."""
        return Weights(*(part.detach().half().float().contiguous().numpy() for part in self.layers()))


def view_of(messages: pa.Table) -> View:
    line = line_of(messages)
    log = log_of(messages, line, Roster(messages))
    truth = given_places(messages, line)
    return View(log, truth, (truth >= 0) | flags(messages["starts_thread"])[line.rows])


def cleaned(messages: pa.Table) -> pa.Table:
    messages = with_columns(linked(messages, Counts()), raw_text=messages["text"])
    return clean(messages, Roster(messages), Counts())


def views_of(messages: pa.Table, rng: np.random.Generator) -> Iterator[View]:
    """One busy support channel must teach quiet ones too, and chats with no times or in which nobody is named."""
    yield view_of(messages)
    chats, parents = chat_numbers(messages), numbers(messages["parent_row"])
    roots, is_labelled = (
        first_rows(parents, np.full(len(parents), -1)),
        (parents >= 0) | flags(messages["starts_thread"]),
    )

    def for_each_chat(*choices: float) -> Array:
        return np.asarray(rng.choice(choices, chats[-1] + 1)[chats])

    for naming in (1.0, 0.4, 0.03):
        # Whole threads are left out. Most logs also lose their unlabelled first lines, so that they start cold.
        share = for_each_chat(0.1, 0.2, 0.5, 1)
        is_kept = np.where(is_labelled, rng.random(len(roots))[roots] < share, for_each_chat(0, 1) * (share == 1) > 0)
        seconds = microseconds(messages) / 1e6 * for_each_chat(1, 1, 1, 2, 5, np.nan)
        is_named = rng.random(len(roots)) < naming
        mentions = one_chunk(messages["mentions"])
        changed = with_columns(
            messages,
            time=times_of(seconds),
            raw_text=pc.if_else(is_named, messages["raw_text"], pc.replace_substring(messages["text"], "@user", "")),
            mentions=pc.if_else(is_named, mentions, nest(mentions.values[:0], offsets_of(np.zeros(len(roots), int)))),
        )
        if is_kept.any():
            yield view_of(linked(changed.filter(is_kept), Counts()))


def examples_of(views: Iterator[View], weights: Weights) -> Examples:
    """Each message sees the links that these weights gave before it, as it will in use."""
    parts, first = [], 0
    for log, truth, is_labelled in views:
        places, scored = Decoder(log, weights, np.full(len(truth), -1)).score(len(truth), is_labelled)
        labels = (scored.candidates == truth[places, None]).argmax(axis=1)  # a parent that is no candidate gives 0
        candidates = np.where(scored.candidates >= 0, scored.candidates + first, -1)
        parts.append((log.features, places + first, candidates, scored.features, labels))
        first += len(truth)
    return Examples(*(torch.from_numpy(np.concatenate(own)) for own in zip(*parts, strict=True)))


def fit(network: Network, examples: Examples, epochs: int) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=0.5)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(examples.labels)).split(_BATCH)]
    for step, rows in enumerate(batches):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / len(batches))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(examples, rows), examples.labels[rows]).backward()
        optimizer.step()


def train(messages: pa.Table, rounds: tuple[int, ...] = (1, 1, 2, 2, 2)) -> Weights:
    """Each round has some epochs, on new views, with the links of the round before."""
    torch.manual_seed(0)
    rng, messages, network = np.random.default_rng(0), cleaned(messages), Network()
    for epochs in rounds:
        fit(network, examples_of(views_of(messages, rng), network.weights()), epochs)
    return network.weights()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", help="a folder of NAME.raw.txt and NAME.annotation.txt")
    parser.add_argument("out", type=Path, help="the .npz file to write")
    args = parser.parse_args()
    messages = load_messages("irc-disentanglement", data_files={"train": args.logs}, split="train")
    weights = train(messages.with_format("arrow")[:])
    np.savez_compressed(args.out, **{name: part.astype(np.float16) for name, part in weights._asdict().items()})


if __name__ == "__main__":
    main()
