"""Pausing an endpoint or one handler. Events are still stored and acknowledged meanwhile."""

from webhook_inbox.models import AuditRecord, PausedHandler, WebhookEndpoint
from webhook_inbox.operations.finding.lookup import find_handler_name
from webhook_inbox.operations.waking import wake_on_commit
from webhook_inbox.storage import waiting


def pause_endpoint(endpoint: WebhookEndpoint, *, actor: str = "") -> None:
    _set_paused(endpoint, True, actor)


def resume_endpoint(endpoint: WebhookEndpoint, *, actor: str = "") -> None:
    _set_paused(endpoint, False, actor)
    wake_on_commit([endpoint.queue])


def pause_handler(name: str, *, actor: str = "") -> None:
    """Leave the other handlers running. Its events stay unfinished until it is resumed."""
    _, is_new = PausedHandler.objects.get_or_create(name=find_handler_name(name))
    if is_new:
        AuditRecord.write(AuditRecord.Action.PAUSE, actor, handler=name)


def resume_handler(name: str, *, actor: str = "") -> None:
    name = find_handler_name(name)
    was_paused, _ = PausedHandler.objects.filter(name=name).delete()
    if was_paused:
        AuditRecord.write(AuditRecord.Action.RESUME, actor, handler=name)
    waiting.resume(name)  # One step, by which monitors see work that is due. The workers take the others.
    wake_on_commit()


def _set_paused(endpoint: WebhookEndpoint, paused: bool, actor: str) -> None:
    endpoint.paused = paused
    if WebhookEndpoint.objects.filter(pk=endpoint.pk, paused=not paused).update(paused=paused):
        AuditRecord.write(AuditRecord.Action.PAUSE if paused else AuditRecord.Action.RESUME, actor, endpoint=endpoint)
