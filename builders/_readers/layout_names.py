"""The keys under which conversations and their parts are found, in plain form. The first that a record has counts."""

from collections.abc import Set


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


TURNS = _names("messages conversations conversation dialog dialogue utterances turns chat chatmessages contents")
SPEAKER = _names("role from speaker caller author sender agent user name")
TEXT = _names("content value text utterance message")


# The commonest names in English, German, Spanish, Portuguese, French, Italian, Russian, Chinese, Japanese and Korean.
_SURE_QUESTION = _names(
    "instruction instructions question questions prompt query problem "
    "frage pregunta pergunta domanda вопрос 问题 問題 提问 質問 질문"
)
QUESTION = (*_SURE_QUESTION, *_names("input inputs context q ask request human user customer"))
ANSWER = _names(
    "completion output outputs response responses solution answer answers target targets a reply assistant bot gpt "
    "ai agent antwort respuesta resposta réponse reponse risposta ответ 答案 回答 回复 답변"
)
CHOSEN = _names("chosen chosenmessages chosenresponse responsechosen preferredoutput")
REJECTED = _names("rejected rejectedmessages rejectedresponse responserejected nonpreferredoutput")
RANKED = _names("answers responses completions candidates outputs")


def names_a_pair(names: Set[str]) -> bool:
    return not names.isdisjoint(QUESTION) and not names.isdisjoint((*ANSWER, "completions"))


def surely_names_a_pair(names: Set[str]) -> bool:
    """The others can also be the columns of a table of messages, such as `user` and `reply`."""
    return not names.isdisjoint(_SURE_QUESTION) and not names.isdisjoint(ANSWER)


def names_a_conversation(names: Set[str]) -> bool:
    return names_a_pair(names) or not names.isdisjoint((*TURNS, *CHOSEN))
