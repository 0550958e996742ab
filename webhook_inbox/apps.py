from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class WebhookInboxConfig(AppConfig):
    name = "webhook_inbox"
    verbose_name = _("Webhook inbox")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("webhook_inbox.checks")
        import_module("webhook_inbox.tasks")
        _complete_endpoint_model()
        post_migrate.connect(_sync_endpoints, sender=self)
        autodiscover_modules("webhooks")


def _complete_endpoint_model() -> None:
    """Give the model its two methods that belong to higher layers, which it may not import."""
    from webhook_inbox.models import WebhookEndpoint
    from webhook_inbox.receiving.ingestion import ingest
    from webhook_inbox.views import endpoint_url

    WebhookEndpoint.ingest = ingest  # type: ignore[method-assign,assignment]
    if not hasattr(WebhookEndpoint, "get_absolute_url"):  # It has one if ABSOLUTE_URL_OVERRIDES names it.
        WebhookEndpoint.get_absolute_url = endpoint_url  # type: ignore[method-assign,assignment]


def _sync_endpoints(using: str, **_: Any) -> None:
    from webhook_inbox.models import WebhookEndpoint, database
    from webhook_inbox.models.declared import sync_endpoints

    if (
        using == database.alias()
        and WebhookEndpoint._meta.db_table in database.connection().introspection.table_names()
    ):
        sync_endpoints()
