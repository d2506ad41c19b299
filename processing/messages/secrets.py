"""Finding passwords, keys and tokens in what people paste into chats. Every pattern takes linear time."""

import functools
import re
from collections.abc import Iterator

_PASSWORD = r"pass(?:word|wd|wort|phrase|code)|(?<![^\W_])(?:pass|pwd?)|contraseña|senha|mot de passe|пароль|密码"
_KEY = r"secret|token|(?:secret|access|api|app|auth|private|license|encryption|signing)[_ -]?key(?:_base)?"
# What a text with a secret must have, for Arrow's regular expressions.
SIGN = (
    r"[\w+/=.:-]{20}|://\S+@|(?i:private key)"
    r"|(?i:(?:pass|pw|secret|token|key|contraseña|senha|пароль|密码)\S{0,9}(?:[ \t]*[:=：]|.{0,35}\pZ(?:is|was)[:\pZ]))"
)

_VALUE = r"""(?:(?P<quote>["'`“])(?P<quoted>[^\n]{4,200}?)(?:(?P=quote)|”)|["'`“]?(?P<bare>[^\s"'`]{6,}+))"""
_ASSIGNED = re.compile(
    rf"""(?i)(?<!/etc/)(?:(?P<password>{_PASSWORD})|{_KEY})["'\]]{{0,2}}"""
    r"(?:[ \t]*+(?P<sign>=>|:=|[:=：])|(?: (?:for|to|of|on) [\w' -]{1,30}?)? (?:is|was)(?: now)?[: ])[ \t]*+" + _VALUE
)
_PLACEHOLDER = re.compile(r"[$%<{*\[]\D*|[a-zA-Z_.]+[(\[]\D*|(?:https?:/|~)?/[\w./-]*")
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z)")
_BY_FORM = (
    r"-{4,5} ?BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?s:.*?)(?:-{4,5} ?END [A-Z\d ]{0,50}-{4,5}|\Z)",
    r"PuTTY-User-Key-File-\d(?s:.*?)(?:Private-MAC: ?[\da-f]+|\Z)",
    r"(?<![\w-])(?:sk-|hf_|github_pat_|npm_|AIza|AKC|[rs]k_test_)(?=[a-z_-]*+[A-Z\d])[\w-]{20,}+",
    r"(?<![\w-])eyJ[\w=-]{8,}+\.[\w=-]{8,}+(?:\.[\w=-]*+)?",
    r"\bBearer (?P<value>[\w.~+/-]{20,}+=*)",
)
# Those of detect-secrets that know a key by its form. Its others look for assignments, in cubic time.
_DETECTORS = (
    *("AWS", "Azure", "Basic Auth", "Discord", "GitHub", "GitLab", "Mailchimp", "PyPI", "SendGrid", "Slack"),
    *("Square", "Stripe", "Telegram", "Twilio"),
)
_TOKEN_REST = re.compile(r"[\w-]*")
_has_sign = re.compile(
    r"(?i)[\w+/=.:-]{20}|://|pass|pw|secret|token|key|contraseña|senha|пароль|密码"
).search  # in linear time


def secrets_in(text: str, any_case: bool = False) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. They may overlap. `any_case` is for a text that a tokenizer has lower-cased."""
    if not _has_sign(text):
        return
    text = text.replace("\xa0", " ")  # as text that was copied from a web page has it
    for found in _ASSIGNED.finditer(text):
        if _is_secret(found):
            yield found.span("quoted" if found["quoted"] else "bare")
    for pattern in _patterns(any_case):
        done = 0
        while known := pattern.search(text, done):
            start, done = known.span("value" if "value" in pattern.groupindex else 0)
            if text[done - 1].isalnum() and (rest := _TOKEN_REST.match(text, done)):  # a longer key than it knows
                done = rest.end()
            yield start, done


def _is_secret(found: re.Match[str]) -> bool:
    """`token: expired` and `the password is wrong` hold none. `password: swordfish` does."""
    value = found["quoted"] or found["bare"]
    if _PLACEHOLDER.fullmatch(value) or (found["quote"] == "`" and found["password"] == "pass"):  # the verb, and code
        return False
    if found["quoted"]:
        return bool(found["sign"] or found["password"])
    word = value.rstrip(".,;:!?)")
    is_no_word = re.search(r"\d|[a-z][A-Z]|\w[#$%&*+^!]\w", word) or (len(word) >= 20 and found["sign"])
    is_all_there_is = found["password"] and found["sign"] and _LINE_END.match(found.string, found.end())
    return bool(is_no_word or is_all_there_is)


@functools.cache
def _patterns(any_case: bool) -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins = [own for name, own in get_mapping_from_secret_type_to_class().items() if name.startswith(_DETECTORS)]
    patterns = [*map(re.compile, _BY_FORM), *(pattern for plugin in plugins for pattern in plugin().denylist)]
    return (
        [re.compile(pattern.pattern, pattern.flags | re.IGNORECASE) for pattern in patterns] if any_case else patterns
    )
