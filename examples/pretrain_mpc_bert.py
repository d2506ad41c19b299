"""Pretrain a small BERT on MPC-BERT's seven objectives. Run it again to go on from its last checkpoint.

python examples/pretrain_mpc_bert.py --data irc-disentanglement/data --output pretrained
"""

import transformers
from mpc_bert_model import OBJECTIVES, MpcBert
from mpc_bert_training import arguments, linked_rows, trained

import turnloom


def each_loss(found: transformers.EvalPrediction) -> dict[str, float]:
    return dict(zip(OBJECTIVES, found.predictions.mean(axis=0).tolist(), strict=True))


def main() -> None:
    args = arguments(__doc__, learning_rate=5e-4).parse_args()
    transformers.set_seed(0)
    model, recipe = MpcBert(args.model, "pretraining"), turnloom.MpcBert(tokenizer=args.model)
    settings = {"output_dir": args.output, "label_names": ["next_sentence_labels"]}  # Trainer scores only with labels
    trainer = trained(model, linked_rows(args), recipe, each_loss, args, **settings)
    trainer.save_model()
    found = trainer.evaluate()
    print("validation losses:", ", ".join(f"{name} {found[f'eval_{name}']:.3f}" for name in OBJECTIVES))


if __name__ == "__main__":
    main()
