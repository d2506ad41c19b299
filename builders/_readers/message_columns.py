"""The names that tables of messages give their columns."""

from collections.abc import Set

from turnloom.builders._readers.values import plain_name

_NAMES = (
    "user author sender from username author_name sender_name speaker_name name nick "
    "screen_name nickname display_name from_name character participant"
)
_USUAL = {
    "id": "id message_id msg_id utterance_id comment_id post_id tweet_id status_id id_str",
    "speaker": f"speaker speaker_id user_id author_id sender_id from_id {_NAMES} role",
    "text": "text message content body utterance full_text message_text msg tweet comment",
    "reply": (
        "reply_to reply_to_id reply_to_message_id in_reply_to in_reply_to_id parent_id parent "
        "in_response_to_tweet_id in_reply_to_status_id in_reply_to_tweet_id in_response_to reply_to_msg_id "
        "replied_to replied_to_id parent_message_id parent_comment_id"
    ),
    "conversation": (
        "conversation_id conversation chat_id chat channel_id channel room_id room dialogue_id thread_id "
        "dialog_id conv_id chat_name channel_name room_name session_id ticket_id thread "
        "transcript_id call_id message_tree_id"
    ),
    "time": (
        "timestamp created_at created_utc sent_at datetime date time ts timestamp_ms date_sent sent_date created_date"
    ),
    "addressee": "addressee to recipient receiver addressee_id to_id recipient_id receiver_id",
    # These have no option. They count beside the column of another role.
    "name": _NAMES,  # of the speaker with an id, so that it can be taken out of the texts
    "clock": "time hour time_sent sent_time",  # of a date
    "bot": "is_bot author_is_bot",
    "thread": "thread_id thread topic_id",  # within a conversation
    "score": "score votes upvotes ups likes like_count favorite_count",
    "rank": "rank",  # among the answers to one message, from 0 for the best
    "deleted": "deleted is_deleted",
    "turn": "turn_index turn_idx turn_number turn_id turn utterance_idx utterance_index message_index",
}
# For each role, the names to look for. The first that a file has counts.
USUAL = {role: [plain_name(name) for name in names.split()] for role, names in _USUAL.items()}


def names_messages(names: Set[str]) -> bool:
    """Whether there is a speaker and a text among these plain names."""
    return not names.isdisjoint(USUAL["speaker"]) and not names.isdisjoint(USUAL["text"])
