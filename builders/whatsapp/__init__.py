"""A chat that WhatsApp exported, from Android or an iPhone."""

from turnloom.builders.whatsapp.builder import WhatsAppBuilder

__all__ = ["WhatsAppBuilder"]
