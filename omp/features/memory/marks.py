"""What memory leaves in a session's log."""

from collections.abc import Iterator

from omp.agent.log.entries import CustomMessageEntry, Entry

BACKEND_MARK = "memory-backend"
"""A log entry that names the backend from there on."""
BRIEFING_MARK = "memory-briefing"
"""A log entry with what memory put in the system prompt."""
RULES_MARK = "memory-rules"
"""A log entry with the rules in the system prompt."""
RULES_NOTE = "memory-rules"
"""A message with the rules that came later."""
NEWS_NOTE = "memory-news"
"""A message with what the summary gained after the system prompt was made."""
RECALL_NOTE = "memories"
"""A message with what memory recalled unasked."""


def recall_notes(entries: list[Entry]) -> Iterator[CustomMessageEntry]:
    notes = (entry for entry in entries if isinstance(entry, CustomMessageEntry))
    return (note for note in notes if note.custom_type == RECALL_NOTE)
