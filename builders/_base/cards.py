"""A corpus's description, licence and citation, from its card."""

import re
from importlib import resources

import datasets
from huggingface_hub import DatasetCard


def card_text(corpus: str) -> str:
    """Empty for a corpus from outside turnloom."""
    file = resources.files("turnloom.dataset_cards") / f"{corpus}.md"
    return file.read_text(encoding="utf-8") if file.is_file() else ""


def describe(corpus: str, features: datasets.Features) -> datasets.DatasetInfo:
    if not (text := card_text(corpus)):
        return datasets.DatasetInfo(features=features)
    card = DatasetCard(text)
    summary = card.text.split("\n\n")[1].strip()  # the paragraph below the title
    sections = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", card.text, re.MULTILINE))
    citation = re.search(r"```bibtex\n(.*?)```", sections["Citation"], re.DOTALL)
    return datasets.DatasetInfo(
        features=features,
        description=f"{summary}\n\nLicence: {sections['Licence'].strip()}",
        license=card.data["license"],
        citation=citation[1].strip() if citation else "",
    )
