import zipfile

import pytest

import turnloom
from turnloom.errors import InputError

from .fixtures import column, read, stream, write

ANDROID = """\
13.03.24, 09:00 - Messages and calls are end-to-end encrypted.
13.03.24, 09:00 - Ola changed the subject from "Tea" to "Tea: May"
13.03.24, 09:01 - Ola Berg: Is the shop open?

14.03.24 meeting at 10:30 - bring: cake
13.03.24, 09:02 - Pia: <Medien ausgeschlossen>
13.03.24, 09:02 - Pia: IMG-20240313-WA0001.jpg (Datei angehängt)
the door
13.03.24, 09:03 - Pia: Until: six <This message was edited>
13.03.24, 09:04 - Ola Berg: This message was deleted
13.03.24, 09:04 - Ola Berg: POLL:
Tea?
OPTION: yes (1 vote)
13.03.24, 09:05 - Ola Berg: <script>
"""
IPHONE = """\
[3/13/24, 9:00:00\u202fAM] Tea club: \u200eMessages and calls are end-to-end encrypted.
[3/13/24, 9:01:00\u202fAM] Ola Berg: Is the shop open?

14.03.24 meeting at 10:30 - bring: cake
\u200e[3/13/24, 9:02:00\u202fAM] ~\u202fPia: \u200eBild weggelassen
\u200e[3/13/24, 9:02:00\u202fAM] ~\u202fPia: menu.pdf • \u200e2 pages \u200e<attached: 0001-menu.pdf>
\u200e[3/13/24, 9:02:30\u202fAM] ~\u202fPia: the door \u200e<attached: 0002-PHOTO.jpg>
[3/13/24, 9:03:00\u202fAM] ~\u202fPia: Until: six \u200e<This message was edited>
[3/13/24, 9:04:00\u202fAM] Ola Berg: \u200eThis message was deleted.
[3/13/24, 9:05:00\u202fAM] Ola Berg: <script>
"""
SAID = ["Is the shop open?\n\n14.03.24 meeting at 10:30 - bring: cake", "the door", "Until: six", "<script>"]


def chat(tmp_path, *starts, **options):
    text = "".join(f"{start}{'Ola' if at % 2 else 'Pia'}: m{at}\n" for at, start in enumerate(starts))
    return column(stream("whatsapp", write(tmp_path / "chat.txt", text), **options), "utterances")


@pytest.mark.parametrize("text", [ANDROID, IPHONE], ids=["android", "iphone"])
@pytest.mark.parametrize("save", [str, lambda text: "Our chat\n\n" + text, lambda text: text.replace("\n", "\r\n\r\n")])
def test_only_what_people_wrote(tmp_path, text, save):
    [*_, row], _ = read("whatsapp", write(tmp_path / "chat.txt", save(text)))
    assert (row["utterances"], row["speakers"]) == (SAID, [1, 2, 2, 1])


def test_a_placeholder_may_have_no_break_spaces(tmp_path):
    text = ANDROID.replace("Medien ", "Medien\xa0").replace("was deleted", "was\xa0deleted")
    assert column(stream("whatsapp", write(tmp_path / "chat.txt", text)), "utterances")[-1] == SAID


@pytest.mark.parametrize(
    ("form", "clocks"),
    [
        ("3/13/24, {} - ", ["11:50\u202fAM", "12:10\u202fPM", "11:50\u202fPM", "11:55\u202fPM"]),
        ("13/3/2024, {} - ", ["11:50 a.\xa0m.", "12:10 p.\xa0m.", "11:50 p.\xa0m.", "11:55 p.\xa0m."]),
        ("2024/3/13 {} - ", ["上午11:50", "中午12:10", "晚上11:50", "晚上11:55"]),
        ("2024. 3. 13. {} - ", ["오전 11:50", "오후 12:10", "오후 11:50", "오후 11:55"]),
        ("[13.3.2024 klo {}] ", ["11.50.00", "12.10.00", "23.50.00", "23.55.00"]),
        ("2024-03-13, {} - ", ["11 h 50", "12 h 10", "23 h 50", "23 h 55"]),
        ("١٣\u200f/٣\u200f/٢٠٢٤، {} - ", ["١١:٥٠ ص", "١٢:١٠ م", "١١:٥٠ م", "١١:٥٥ م"]),
        ("13.03.24 г., {} ч. - ", ["11:50", "12:10", "23:50", "23:55"]),
        ("13/03/2567 {}:00: ", ["11:50", "12:10", "23:50", "23:55"]),
        ("[{}, 13/03/2024] ", ["11:50 am", "12:10 pm", "11:50 pm", "11:55 pm"]),
        ("Mar 13, 2014, {} - ", ["11:50 AM", "12:10 PM", "11:50 PM", "11:55 PM"]),
    ],
)
def test_clocks_of_any_locale_show_the_pause(tmp_path, form, clocks):
    assert chat(tmp_path, *map(form.format, clocks)) == [["m0", "m1"], ["m2", "m3"]]


@pytest.mark.parametrize(
    "dates",
    [
        ("01/02/24", "02/02/24", "13/02/24"),
        ("02/01/24", "02/02/24", "02/13/24"),
        ("04/01/24", "05/01/24", "01/02/24"),  # month first would go back
        ("24/01/31", "24/02/01", "24/02/05"),
    ],
)
def test_the_whole_file_shows_the_order_of_dates(tmp_path, dates):
    starts = [f"{date}, {clock} - " for date, clock in zip(dates, ["23:55", "00:05", "00:10"], strict=True)]
    assert chat(tmp_path, *starts) == [["m0", "m1"]]


@pytest.mark.parametrize("pattern", ["%d/%m/%y", "%d/%m/%y, %H:%M"])
def test_otherwise_the_format_is_asked_for(tmp_path, pattern):
    starts = "01/02/24, 23:55 - ", "02/02/24, 00:05 - "
    with pytest.raises(InputError, match=r"chat.txt, line 1: .*--time-format"):
        chat(tmp_path, *starts)
    assert chat(tmp_path, *starts, time_format=pattern) == [["m0", "m1"]]


def test_the_files_order_outlasts_a_change_of_zone(tmp_path):
    starts = (f"13.03.24, {clock} - " for clock in ("17:00", "17:01", "09:00", "09:01"))
    assert chat(tmp_path, *starts) == [["m0", "m1"], ["m2", "m3"]]


def test_a_zip_with_media_keeps_no_name(tmp_path):
    text = "13.03.24, 09:01 - Ola: tea?\n13.03.24, 09:02 - Pia: @\u2068Ola\u2069 ask @\u2068~Ines Varga\u2069\n"
    with zipfile.ZipFile(path := tmp_path / "WhatsApp Chat with Tea Friends.zip", "w") as archive:
        for name, content in {"WhatsApp Chat with Tea Friends.txt": text, "list.txt": "milk", "a.jpg": b"\0"}.items():
            archive.writestr(name, content)
    data = turnloom.load_dataset("whatsapp", data_files=path, split="train")
    assert (data["utterances"], data["reply_to"]) == ([["tea?", "@user ask @user"]], [[-1, 0]])
    assert "Friends" not in data[0]["source"] + data.info.provenance.inputs[0].name


def test_joined_exports_are_no_secret(tmp_path, caplog):
    stream("whatsapp", write(tmp_path / "chat.txt", ANDROID + IPHONE))
    assert "If exports were joined" in caplog.text
