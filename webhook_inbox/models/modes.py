from django.db import models

from webhook_inbox.models.database import InboxModel


class EndpointMode(InboxModel):
    """Whether an endpoint has ever stored a live event. Apart from the endpoint, so that no save can undo it."""

    endpoint = models.OneToOneField("WebhookEndpoint", models.CASCADE, primary_key=True, related_name="+")
    is_live = models.BooleanField()

    def __str__(self) -> str:
        return "live" if self.is_live else "test"
