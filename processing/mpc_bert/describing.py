"""An MPC-BERT row in words."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from turnloom._core.description import Description, Span, Style, Turn
from turnloom._core.recipe import Row
from turnloom.processing.mpc_bert.views import ALL_ISS_LABELS, POINTERS
from turnloom.processing.toolkit.tokenizing.spans import describe_pair, styled

if TYPE_CHECKING:
    from turnloom.processing.mpc_bert.recipe import MpcBert


def describe(recipe: "MpcBert", row: Row, encoded: Row | None) -> Description:
    parts: dict[str, str | Sequence[Span]] = {}
    replies = _targets(row, "adr_recog_weights", "adr_recog_positions", "adr_recog_labels")
    if recipe._has_view("mlm_nsp"):
        parts["MLM" if "mlm" in recipe.objectives else "NSP input"] = _masked(recipe, row)
    if "nsp" in recipe.objectives:
        parts["NSP"] = "the response is " + ("from another conversation" if row["next_sentence_labels"][0] else "true")
    if "rur" in recipe.objectives:
        parts["RUR"] = _listed([f"turn {turn} replies to turn {parent}" for turn, parent in sorted(replies)])
    if "iss" in recipe.objectives:
        hidden = _targets(row, "masked_sr_weights", "masked_sr_positions", "masked_sr_labels")
        if ALL_ISS_LABELS in row:
            flagged = _targets(row, "masked_sr_weights", "masked_sr_positions", ALL_ISS_LABELS)
            hidden = [(turn, " and ".join(str(at) for at, flag in enumerate(own) if flag)) for turn, own in flagged]
        parts["ISS"] = _listed([f"turn {turn}'s hidden speaker also said turn {same}" for turn, same in hidden])
    if "pcd" in recipe.objectives:
        words = "{}→{} and {}→{} have one speaker and addressee, unlike {}→{}"
        parts["PCD"] = _listed([words.format(*triple) for triple in _targets(row, "pointer_cd_weights", *POINTERS)])
    if "msur" in recipe.objectives:
        labels = [label for (label,) in _targets(row, "masked_sur_weights", "masked_sur_ids")]
        masked = [Span(f"{len(labels)} masked tokens", "target", recipe.tokens.decode(labels))]
        parts["MSUR"] = masked if labels else _listed([])
    if "snd" in recipe.objectives:
        parts["SND input"] = describe_pair(
            recipe.tokens, row["input_ids_snd"], row["input_mask_snd"], row["segment_ids_snd"]
        )
        parts["SND"] = "the threads " + (
            "are from two conversations" if row["next_thread_labels"][0] else "share a turn"
        )
    return Description(parts, _turns(recipe, row, encoded, dict(replies)))


def _turns(recipe: "MpcBert", row: Row, encoded: Row | None, parents: dict[int, int]) -> list[Turn]:
    """The whole tree where the encoded row is at hand. An output row holds only the links that RUR asks for."""
    if encoded is not None:
        bounds = pairwise([0, *accumulate(encoded["lengths"])])
        return [
            Turn(f"speaker {speaker}", recipe.tokens.decode(encoded["tokens"][start:end]).strip(), parent)
            for speaker, (start, end), parent in zip(encoded["speakers"], bounds, encoded["reply_to"], strict=True)
            if speaker
        ]
    if not recipe._has_view("ar_msr_pcd"):
        return []
    ids = row["input_ids_ar_msr_pcd"][: sum(row["input_mask_ar_msr_pcd"])]
    speakers = row.get("speaker_ids_msur", row["speaker_ids_ar_msr_pcd"])
    return recipe._describe_turns(ids, speakers, row["cls_positions"], parents)


def _masked(recipe: "MpcBert", row: Row) -> list[Span]:
    ids = row["input_ids_mlm_nsp"][: sum(row["input_mask_mlm_nsp"])]
    styles: list[Style] = ["second" if segment else "plain" for segment in row["segment_ids_mlm_nsp"]]
    notes = [""] * len(ids)
    for at, label in _targets(row, "masked_lm_weights", "masked_lm_positions", "masked_lm_ids"):
        styles[at], notes[at] = "target", recipe.tokens.decode([label]).strip() or "a space"
    return styled(recipe.tokens, ids, styles, notes)


def _targets(row: Row, weights: str, *names: str) -> list[Any]:
    return [tuple(row[name][slot] for name in names) for slot, weight in enumerate(row.get(weights, ())) if weight]


def _listed(targets: list[str]) -> str:
    return "; ".join(targets) or "no targets"
