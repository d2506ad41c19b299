"""What is taken out of somebody's own chats with no flag. Every secret here is made up."""

import json
from collections import Counter

import pyarrow as pa
import pytest

import turnloom
from support import files_of
from turnloom._core.arrow import matches
from turnloom.processing.messages.redact import redacted
from turnloom.processing.messages.secrets import SIGN

from .fixtures import JSON_CORPORA, as_csv, as_lines, records, stream, table, write

SAID = (
    "password: hunter22 key AKIA" + "EXAMPLE1" * 2 + " to ola@example.org, card 4111 1111 1111 1111, +44 20 7946 0958"
)
KEY = "wJal" + "Ab1/" * 9
BODY = "QUJD" * 12 + "\n" + "ZGVm" * 12


def without_secrets(text):
    return redacted(text, ["secret", "card"], (), Counter())


@pytest.mark.parametrize("corpus", JSON_CORPORA)
def test_exports_and_tables_are_redacted_and_published_corpora_are_not(corpus, tmp_path):
    path = write(tmp_path / "chat.json", as_lines(records(corpus, [("kim", "tea?", None), ("lee", SAID, 0)])))
    usual, whole, more = (stream(corpus, path, redact=kinds)[0]["utterances"][1] for kinds in ((), "none", "phone"))
    clean = "password: [secret] key [secret] to [email], card [card], +44 20 7946 0958"
    assert (usual, whole) == (SAID if corpus in ("molweni", "convokit", "reddit") else clean, SAID)
    assert more == usual.replace("+44 20 7946 0958", "[phone]")


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("aws_secret_access_key = {}", KEY),
        ("export AWS_SECRET_ACCESS_KEY={} && run", KEY),
        ("SECRET_KEY = '{}'", "django-insecure-(abc) d#f"),
        ('{{"apiKey":      "{}", "n": 1}}', "abcdefgh"),
        ("the wifi password is {} now", "Summer2024"),
        ("the password for the router is {}", "blueTiger"),
        ("Password: {}\nthanks", "swordfish"),
        ("the\xa0password\xa0is\xa0{}", "Summer2024"),
        ("password:\xa0{}", "hunter22"),
        ("DB_PASS={}", "tr0ub4dor"),
        ("use {}", "eyJ" + "hbGci" * 3 + ".eyJ" + "zdWIi" * 3 + "." + "Sfl_K" * 4),
        ("key:\n{}\nok?", f"-----BEGIN OPENSSH PRIVATE KEY-----\n{BODY}\n-----END OPENSSH PRIVATE KEY-----"),
        ("{} ok?", f"---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\n{BODY}\n---- END SSH2 ENCRYPTED PRIVATE KEY ----"),
        ("{}\nok?", f"PuTTY-User-Key-File-2: ssh-rsa\nPrivate-Lines: 2\n{BODY}\nPrivate-MAC: {'a1' * 20}"),
        ("cut off: {}", f"PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 2\n{BODY}"),
    ],
    ids=lambda value: value[:20],
)
def test_a_secret_is_replaced_whole(text, secret):
    assert without_secrets(text.format(secret)) == text.format("[secret]")
    assert matches(pa.array([text.format(secret)]), SIGN).all()  # or a table's text would not be searched


@pytest.mark.parametrize(
    "text",
    [
        "the password is wrong, and the token: expired",
        "password: forgotten it again",
        "max_tokens=100000 bypass=123456 tokenizer=gpt2-large",
        "password=$DB_PASSWORD token=<your token> secret = os.environ['SECRET']",
        "PasswordAuthentication=no, see /etc/passwd: line12",
        "message 412345678901234561 of https://example.org/4111111111111111",
        "hf_hub_download_with_a_long_name and task-sk-learn-is-a-long-name-too",
    ],
)
def test_what_is_no_secret_stays(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("piece", [" ", "eyJ", "sk-", "token=", "password is '", "//", "-", "1", "xoxb-1-", "aws"])
def test_a_long_run_of_anything_is_searched_to_its_end(piece):
    """Patterns that go back would take hours on these."""
    assert without_secrets(f"key{piece * 200_000}\npassword: hunter22").endswith("password: [secret]")


@pytest.mark.parametrize(
    ("corpus", "name", "public"),
    [
        ("whatsapp", "Ada Wren ile WhatsApp Sohbeti.txt", "chat 1.txt"),
        ("whatsapp", "与Ada Wren的聊天.txt", "chat 1.txt"),
        ("whatsapp", "447700900123.txt", "chat 1.txt"),
        ("whatsapp", "_chat.txt", "_chat.txt"),
        ("messages", "Ada.Wren.csv", "chat 1.csv"),
        ("messages", "train.csv", "train.csv"),
    ],
)
def test_a_files_name_names_nobody_in_the_manifest(corpus, name, public, toy, tmp_path):
    lines = "13.03.24, 09:01 - Ola: a\n13.03.24, 09:02 - Kim: b\n"
    path = write(
        tmp_path / name, lines if corpus == "whatsapp" else as_csv(table([("ola", "a", None), ("kim", "b", 0)]))
    )
    turnloom.build(turnloom.load_dataset(corpus, data_files=path), turnloom.Addressee(tokenizer=toy), tmp_path / "out")
    files = files_of(tmp_path / "out")
    assert [file["name"] for file in json.loads(files["manifest.json"])["splits"]["train"]["inputs"]] == [public]
    assert b"Wren" not in files["manifest.json"] + files["README.md"]
