"""A Discord channel, as DiscordChatExporter writes it."""

from turnloom.builders.discord.builder import DiscordBuilder

__all__ = ["DiscordBuilder"]
