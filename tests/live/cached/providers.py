from webhook_inbox.providers.builtin.generic import Generic
from webhook_inbox.providers.events import Alias


class Renaming(Generic):
    """Its events may be stored under a former id, which is looked up before anything is written."""

    def event(self, request, item):
        event = super().event(request, item)
        event.aliases = (Alias(item["formerly"]),) if "formerly" in item else ()
        return event
