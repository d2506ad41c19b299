"""One builder per corpus. A builder parses and checks one file format, and knows no tokenizer."""

from turnloom._core.options import document_options
from turnloom.builders._base.candidates import CandidatesCorpus
from turnloom.builders._base.corpus import Corpus
from turnloom.builders._base.line_parts import LinesCorpus
from turnloom.builders._readers.config import CorpusConfig
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_flag, as_int
from turnloom.builders.assistant_export import AssistantExportBuilder
from turnloom.builders.conversations import ConversationsBuilder
from turnloom.builders.convokit import ConvoKitBuilder
from turnloom.builders.dailydialog import DailyDialogBuilder
from turnloom.builders.dam_ids import DamIdsBuilder
from turnloom.builders.discord import DiscordBuilder
from turnloom.builders.empathetic_dialogues import EmpatheticDialoguesBuilder
from turnloom.builders.focus import FocusBuilder
from turnloom.builders.glue import GlueBuilder
from turnloom.builders.irc import IrcBuilder
from turnloom.builders.irc_disentanglement import IrcDisentanglementBuilder
from turnloom.builders.messages import MessagesBuilder
from turnloom.builders.molweni import MolweniBuilder
from turnloom.builders.msc import MscBuilder
from turnloom.builders.multiwoz import MultiWozBuilder
from turnloom.builders.ouchi_tsuboi import OuchiTsuboiBuilder
from turnloom.builders.personachat import PersonaChatBuilder
from turnloom.builders.reddit import RedditBuilder
from turnloom.builders.slack import SlackBuilder
from turnloom.builders.tab_separated import DoubanBuilder, EcommerceBuilder, UbuntuV1Builder
from turnloom.builders.telegram import TelegramBuilder
from turnloom.builders.topical_chat import TopicalChatBuilder
from turnloom.builders.ubuntu_irc import UbuntuIrcBuilder
from turnloom.builders.ubuntu_v2 import UbuntuV2Builder
from turnloom.builders.whatsapp import WhatsAppBuilder
from turnloom.builders.wizard_of_wikipedia import WizardOfWikipediaBuilder
from turnloom.builders.xnli import XnliBuilder

__all__ = [
    "AssistantExportBuilder",
    "CandidatesCorpus",
    "ConversationsBuilder",
    "ConvoKitBuilder",
    "Corpus",
    "CorpusConfig",
    "DailyDialogBuilder",
    "DamIdsBuilder",
    "DiscordBuilder",
    "DoubanBuilder",
    "EcommerceBuilder",
    "EmpatheticDialoguesBuilder",
    "FocusBuilder",
    "GlueBuilder",
    "IrcBuilder",
    "IrcDisentanglementBuilder",
    "LinesCorpus",
    "MessagesBuilder",
    "MolweniBuilder",
    "MscBuilder",
    "MultiWozBuilder",
    "OuchiTsuboiBuilder",
    "PersonaChatBuilder",
    "Reader",
    "RedditBuilder",
    "SlackBuilder",
    "TelegramBuilder",
    "TopicalChatBuilder",
    "UbuntuIrcBuilder",
    "UbuntuV1Builder",
    "UbuntuV2Builder",
    "WhatsAppBuilder",
    "WizardOfWikipediaBuilder",
    "XnliBuilder",
    "as_flag",
    "as_int",
]

_CORPORA: dict[str, type[Corpus]] = {
    builder.corpus: builder
    for builder in (
        UbuntuIrcBuilder,
        OuchiTsuboiBuilder,
        UbuntuV1Builder,
        UbuntuV2Builder,
        DoubanBuilder,
        EcommerceBuilder,
        DamIdsBuilder,
        FocusBuilder,
        PersonaChatBuilder,
        WizardOfWikipediaBuilder,
        TopicalChatBuilder,
        MscBuilder,
        DailyDialogBuilder,
        MultiWozBuilder,
        EmpatheticDialoguesBuilder,
        ConversationsBuilder,
        AssistantExportBuilder,
        GlueBuilder,
        XnliBuilder,
        IrcDisentanglementBuilder,
        IrcBuilder,
        MolweniBuilder,
        ConvoKitBuilder,
        SlackBuilder,
        DiscordBuilder,
        TelegramBuilder,
        RedditBuilder,
        WhatsAppBuilder,
        MessagesBuilder,
    )
}

for _name, _builder in _CORPORA.items():
    _path = "/".join([_name, *_builder._variants[:1]])
    document_options(_builder, _builder.BUILDER_CONFIG_CLASS, f'turnloom.load_dataset("{_path}", data_dir="files")')
