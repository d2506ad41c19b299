"""The columns of the two tables of text: messages, and the conversations that recipes read."""

from datasets import Json, List, Value

TEXTS = List(Value("string"))
OBJECTS = List(Json())
_NUMBERS = List(Value("int32"))

ORIGIN = {"id": Value("string"), "source": Value("string")}
DIALOGUE = {**ORIGIN, "utterances": TEXTS, "speakers": _NUMBERS, "addressees": _NUMBERS, "reply_to": _NUMBERS}

MESSAGES = {
    "chat": Value("int64"),  # the number of its group of files times 2**32, plus its own number in that group
    "position": Value("int32"),
    "id": Value("string"),
    "parent": Value("string"),
    "speaker": Value("string"),
    "role": Value("string"),
    "text": Value("string"),
    "time": Value("timestamp[us]"),
    "score": Value("float32"),
    "kind": Value("string"),
    "source": Value("string"),
    "topic": Value("string"),
    "addressee": Value("string"),
    "names": List({"name": Value("string"), "speaker": Value("string")}),
    "has_links": Value("bool"),  # the source says what it answers, if anything, so that no link is inferred for it
    "starts_thread": Value("bool"),  # the source says that it answers nothing
    "details": Value("string"),  # JSON of what else a model's message has, such as tool calls
}
TEXT, NOTICE, MEDIA, FORWARDED, BOT = KINDS = ("text", "notice", "media", "forwarded", "bot")

# Where a message's link is from, and how sure it is. `link` adds these, and a conversation has those of its response.
LINKS = {"link_kind": Value("string"), "link_score": Value("float32")}

# Conversations that were cut from a chat.
CUT = {
    **DIALOGUE,
    "thread": Value("int64"),
    "time": MESSAGES["time"],
    "score": MESSAGES["score"],
    "is_response": List(Value("bool")),
    **LINKS,
}
# With `log_order`, for each turn: the first speaker whom it names, and the time until the response. -1 is none.
LOG_ORDER = {"named": _NUMBERS, "seconds_before": List(Value("float32"))}

# With `assistant`, a row is a stretch of a chat, and this column has an entry for each of its responses.
RESPONSES = "responses"
RESPONSE_LIST = List(
    {
        "turns": _NUMBERS,  # the places of those that a row of its own has
        "recent": Value("int32"),  # how many turns just before it are its context, wherever its link leads
        **{name: CUT[name] for name in ("source", "thread", "time", "score", *LINKS)},
    }
)
