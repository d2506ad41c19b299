"""What apps write where a person's words would stand, for the exports whose structure does not show it.

Each pattern must match a whole message. They are written so that both Python and Arrow's RE2 can run them.
"""

import re
from collections.abc import Iterable


def _whole(patterns: Iterable[str]) -> str:
    return r"(?i)^(?:{})\.?$".format("|".join(patterns).replace(" ", "[ \xa0]"))


_WHATSAPP = {
    "en": (
        *("this message was deleted", "you deleted this message", "message deleted", "waiting for this message.*"),
        *("this message was deleted by (?:an )?admin.*", "you deleted this message as admin"),
        *(r"missed (?:group )?(?:voice|video) call(?:\. tap to call back)?", "live location shared"),
        *(r"you (?:received|sent) a view once (?:message|photo|video)\. .*", "view once .{1,20} omitted"),
        *("(?-i:null)", r"(?-i:POLL:\n(?s:.*))", r"(?-i:EVENT: (?s:.*)\nEvent (?s:.*))"),
    ),
    "de": (
        *("diese nachricht wurde gelöscht", "du hast diese nachricht gelöscht", "live-standort wird geteilt"),
        *("verpasster (?:gruppen-?)?(?:sprach|video)anruf", r"(?-i:UMFRAGE:\n(?s:.*))"),
    ),
    "es": (
        *("(?:se eliminó|eliminaste) este mensaje", "este mensaje fue eliminado", "(?:video)?llamada perdida"),
        *("ubicación en tiempo real compartida", r"(?-i:ENCUESTA:\n(?s:.*))"),
    ),
    "pt": (
        *("(?:es[st]a )?mensagem (?:foi )?apagada", "você apagou esta mensagem", "chamada de (?:voz|vídeo) perdida"),
        *("localização em tempo real compartilhada", r"(?-i:ENQUETE:\n(?s:.*))"),
    ),
    "fr": (
        *("ce message a été supprimé", "vous avez supprimé ce message", "appel (?:vocal|vidéo) manqué"),
        r"(?-i:SONDAGE ?:\n(?s:.*))",
    ),
    "it": (
        "questo messaggio è stato eliminato",
        "hai eliminato questo messaggio",
        "(?:video)?chiamata (?:vocale )?persa",
    ),
    "nl": ("dit bericht is verwijderd", "(?:je hebt|u heeft) dit bericht verwijderd", "gemiste (?:spraak|video)oproep"),
    "ru": ("(?:[а-яё]+ )?сообщение удалено", "вы удалили [а-яё]+ сообщение"),
    "tr": ("bu mesaj silindi", "bu mesajı sildiniz"),
    "id": (
        "pesan ini (?:telah )?dihapus",
        "anda (?:telah )?menghapus pesan ini",
        "panggilan (?:suara|video) tak terjawab",
    ),
    "ar": ("تم حذف هذه الرسالة", "لقد حذفت هذه الرسالة"),
    "hi": ("यह (?:मैसेज|संदेश) (?:मिटाया|डिलीट किया|डिलीट कर दिया|हटा दिया) गया(?: है| था)?।?", "आपने यह मैसेज डिलीट किया।?"),
}
WHATSAPP = _whole(pattern for patterns in _WHATSAPP.values() for pattern in patterns)

# In Meta's, {who} is the sender: "You", a part of their name, or a handle. So "Bo left the group." can be speech.
_META = {
    "en": (
        *("liked a message", r"(?:.{1,80} )?reacted \S{1,12} to your message", "(?:you|user) unsent a message"),
        *(
            "you are now connected on messenger",
            r".{1,80} (?:sent an attachment|sent a live location|shared a story)\.",
        ),
        r"\S+ wasn't notified about this message because they're in quiet mode",
        *("you (?:added to|created) (?:a|the) collection: .*", r"(?:the )?(?:audio|video) (?:call|chat) ended"),
        r"(?:{who}|\S*[_.\d]\S*) (?:started|joined|missed) (?:an?|the|your) (?:audio |video )?(?:call|chat)"
        r"(?: from .{1,80})?",
        r"{who} (?:left|joined|created) the (?:group|call)\.",
        r"{who} (?:added .{1,200} to|removed .{1,200} from) the group\.",
        r"{who} (?:named the group|changed the (?:group photo|group name|chat theme|theme|chat colors)).*\.",
        r"{who} (?:set|cleared) (?:the|your|his|her|their) (?:own )?(?:nickname|emoji|quick reaction).*\.",
        r"{who} (?:created a poll:|voted for .* in the poll|changed .* vote .* poll|(?:un)?pinned a message).*",
    ),
    "de": (r".{1,80} (?:hast|hat) einen anhang gesendet\.", r"{who} (?:hast|hat) die gruppe verlassen\."),
    "es": (r"(?:.{1,80} )?(?:envió|enviaste) un archivo adjunto\.", r"{who} (?:salió del|abandonó el) grupo\."),
    "fr": (r".{1,80} (?:avez|a) envoyé une pièce jointe\.", r"{who} a quitté le groupe\.", "a aimé un message"),
    "pt": (r".{1,80} enviou um anexo\.", r"{who} saiu do grupo\.", "curtiu uma mensagem"),
    "it": (r"(?:.{1,80} ha|hai) inviato un allegato\.", r"{who} ha abbandonato il gruppo\."),
}
_META_NOTICE = re.compile(_whole(own.replace("{who}", "(?:you|du|\0)") for found in _META.values() for own in found))
META_EDITED = re.compile(r" \((?:edited|bearbeitet|editad[oa]|modifié|modificato)\)$")

REDDIT = r"(?i)^\[ ?(?:deleted(?: by user)?|removed(?: by (?:reddit|moderator)(?s:.*))?) ?\]$"

# DiscordChatExporter's CSV has no types, but it writes these in every language.
DISCORD_CSV = re.compile(
    r"(?:Pinned a message|Joined the server|Started a thread|Left the group|Changed the channel (?:icon|name)"
    r"|(?:Added|Removed) (?:a recipient|.{1,40} (?:to|from) the group)|Started a call that lasted [\d,]+ minutes)\."
    r"|Changed the channel name: .*"
)


def is_metas(text: str, sender: str) -> bool:
    """Whether Messenger or Instagram wrote it."""
    name = next((name for name in (sender, *sender.split()[:1]) if name and text.startswith(f"{name} ")), "")
    return bool(_META_NOTICE.match(f"\0{text[len(name) :]}" if name else text))
