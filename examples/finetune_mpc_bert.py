"""Fine-tune on MPC-BERT's three tasks, with and without its pretraining, and print the test scores as a table.

python examples/finetune_mpc_bert.py --data irc-disentanglement/data --pretrained pretrained --output tuned
"""

import argparse
from pathlib import Path
from typing import Any

import transformers
from mpc_bert_model import MpcBert
from mpc_bert_training import arguments, batches, linked_rows, trained
from safetensors.torch import load_model

import turnloom
from turnloom import metrics

# Each task's recipe, metric, columns for the metric, and figures to report. The first figure picks the checkpoint.
TASKS: dict[str, Any] = {
    "addressee": (turnloom.Addressee, metrics.addressee, ["label_ids"], ["P@1", "Acc"]),
    "speaker": (turnloom.Speaker, metrics.speaker, ["label_ids", "rsp_position"], ["P@1"]),
    "response": (turnloom.CrossEncoder, metrics.ranking, ["label_ids", "ctx_id"], ["R@1", "R2@1"]),
}


def table_rows(task: str, talks: Any, args: argparse.Namespace) -> list[str]:
    kind, metric, columns, figures = TASKS[task]
    recipe, scores = kind(tokenizer=args.model), []
    for name, start in [("plain", None), ("pretrained", args.pretrained)]:
        transformers.set_seed(0)
        model = MpcBert(args.model, task)
        if start:
            load_model(model, start / "model.safetensors")
        settings = {"label_names": columns, "metric_for_best_model": figures[0]}
        trainer = trained(model, talks, recipe, metric, args, output_dir=args.output / f"{task}-{name}", **settings)
        scores.append(trainer.evaluate(batches(talks, "test", recipe, args), metric_key_prefix="test"))

    rules = turnloom.check({"test": talks["test"]}, recipe)["baselines"]["test"][task]
    chance = rules.pop("chance")
    rule = max(rules, key=lambda name: rules[name][figures[0]])
    return [
        f"| {task} {figure} | {chance[figure]:.3f} | {rules[rule][figure]:.3f} ({rule}) | "
        + " ".join(f"{found[f'test_{figure}']:.3f} |" for found in scores)
        for figure in figures
    ]


def main() -> None:
    parser = arguments(__doc__, learning_rate=2e-4)
    parser.add_argument("--pretrained", type=Path, required=True, help="the output of pretrain_mpc_bert.py")
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    args = parser.parse_args()
    talks = linked_rows(args)
    rows = [row for task in args.tasks for row in table_rows(task, talks, args)]
    print("| task | chance | best rule with no text | BERT | with pretraining |", "|---" * 5 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
