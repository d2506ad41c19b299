"""Fine-tune a small chat model to answer as one person of a chat export does.

python examples/finetune_chat.py --corpus telegram --data result.json --assistant "Kim Park" --output kim-model
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, TrainingArguments

import turnloom


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", required=True, help="such as telegram, whatsapp, slack, discord or messages")
    parser.add_argument("--data", required=True)
    parser.add_argument("--assistant", required=True, help="the person's name, handle or id")
    parser.add_argument("--output", required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--ask", default="Are you coming tonight?", help="what the tuned model is asked")
    args = parser.parse_args()

    talks = turnloom.load_dataset(args.corpus, data_files=args.data, split="train", assistant=args.assistant)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(args.model)  # which, unlike AutoTokenizer, follows the file
    recipe = turnloom.Chat(tokenizer=tokenizer)
    model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
    settings = TrainingArguments(args.output, num_train_epochs=args.epochs, learning_rate=1e-4, report_to=[])
    trainer = turnloom.Trainer(
        model, settings, train_dataset=turnloom.stream(talks, recipe, batch_size=1), processing_class=tokenizer
    )
    print(f"training loss: {trainer.train().training_loss:.2f}")
    trainer.save_model()

    prompt = torch.tensor([recipe.prompt([("Someone", args.ask)], args.assistant)], device=model.device)
    ids = model.eval().generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=40, use_cache=True)
    print("reply:", tokenizer.decode(ids[0, prompt.shape[1] :], skip_special_tokens=True))


if __name__ == "__main__":
    main()
