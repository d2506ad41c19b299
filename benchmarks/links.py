"""How right the inferred links are, with the true ones hidden. docs/benchmarks.md has the method.

python benchmarks/links.py --irc FOLDER_OR_GLOB ... --groups CORPUS=FILE ...
"""

import argparse
import logging
from typing import Any

import datasets
import numpy as np

import turnloom

_SURE, _HIDDEN = 0.7, 0.25


def with_parents(messages: datasets.Dataset, is_kept: Any) -> datasets.Dataset:
    """As a plain table, which does not tell what corpus it is from."""
    names = ("chat", "id", "speaker", "names", "text", "time", "topic", "kind", "parent")
    table = {name: messages[name][:] for name in names}
    table["parent"] = [parent if kept else None for parent, kept in zip(table["parent"], is_kept, strict=True)]
    return datasets.Dataset.from_dict(table, datasets.Features({name: messages.features[name] for name in names}))


def sure_links(found: datasets.Dataset, truth: Any, is_scored: Any) -> str:
    is_sure = is_scored & (np.array(found["link_score"][:], float) >= _SURE)
    right = (is_sure & (np.array(found["parent"][:]) == truth)).sum()
    return f"{right / is_sure.sum():.1%} | {right / (is_scored & truth.astype(bool)).sum():.1%}"


def irc(path: str) -> str:
    messages = turnloom.load_messages("irc-disentanglement", data_files={"train": path}, split="train")
    table, truth = with_parents(messages, np.zeros(len(messages), bool)), np.array(messages["parent"][:])
    is_scored = (truth.astype(bool) | np.array(messages["starts_thread"][:])) & (
        np.array(messages["kind"][:]) != "notice"
    )
    found = turnloom.link(table)
    figures = turnloom.metrics.links(found, messages, is_scored)
    # The default rows, each judged by the turn that it says its response answers.
    row_of = {key: row for row, key in enumerate(zip(messages["chat"][:], messages["position"][:], strict=True))}
    chats, ids, rows, verdicts = list(dict.fromkeys(messages["chat"][:])), messages["id"][:], turnloom.cut(table), []
    for id, parents in zip(rows["id"][:], rows["reply_to"][:], strict=True):
        chat, _, listed = id.partition(":")
        turns = [row_of[chats[int(chat)], int(position)] for position in listed.split("-")]
        verdicts += [truth[turns[-1]] == ids[turns[parents[-1]]]] * int(is_scored[turns[-1]])
    in_rows = f"{np.mean(verdicts):.1%} | {sum(verdicts) / truth.astype(bool).sum():.1%}"
    return f"{is_scored.sum():,} | {figures['accuracy']:.1%} | {figures['conversation_f1']:.1%} | {in_rows}"


def group(corpus: str, path: str) -> str:
    messages = turnloom.load_messages(corpus, data_files=path, split="train")
    truth = np.array(messages["parent"][:])
    linked = np.flatnonzero(truth.astype(bool))
    is_earlier = np.arange(len(truth)) < linked[int(len(linked) * (1 - _HIDDEN))]
    is_scored = truth.astype(bool) & ~is_earlier
    found = [turnloom.link(with_parents(messages, is_kept)) for is_kept in (np.zeros(len(truth), bool), is_earlier)]
    return f"{is_scored.sum():,} | " + " | ".join(sure_links(own, truth, is_scored) for own in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--irc", nargs="+", default=[], help="logs with their annotations")
    parser.add_argument("--groups", nargs="+", default=[], help="such as telegram=result.json")
    args = parser.parse_args()
    datasets.disable_progress_bars()
    logging.getLogger("turnloom").setLevel(logging.ERROR)
    print("| logs | messages | right parent, or rightly none | conversation F1 | rows right | replies found |")
    for path in args.irc:
        print(f"| {path} | {irc(path)} |", flush=True)
    print("| group | hidden links | untuned: right | found | tuned: right | found |")
    for given in args.groups:
        print(f"| {given} | {group(*given.split('=', 1))} |", flush=True)


if __name__ == "__main__":
    main()
