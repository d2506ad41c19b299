"""Steps over a table of messages: order, link, clean, redact and cut.

Each takes an Arrow table of whole chats, whose messages stand together, and adds what it changes to some counts.
"""
