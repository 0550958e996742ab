"""Whether stored events will be taken up."""

from collections.abc import Iterator

from celery import current_app

from webhook_inbox.models import WebhookEndpoint
from webhook_inbox.operations.doctor.findings import Finding, error, ok, warning
from webhook_inbox.operations.health.status import live_workers
from webhook_inbox.processing import waking
from webhook_inbox.processing.registry import registry
from webhook_inbox.text import some_of

_TIMEOUT = 3


def broker() -> Finding:
    if not waking.uses_celery():
        return ok("broker", "None is used: `webhooks work` finds the events.")
    if not current_app.conf.broker_write_url:
        fix = "Set CELERY_BROKER_URL, and import the Celery app in the project's __init__.py."
        return error("broker", "USE_CELERY is on, but the Celery app has no broker URL.", fix)
    try:
        waking.connect(current_app, _TIMEOUT).release()
    except Exception as fault:  # Each transport has its own errors, whose texts may quote the URL's password.
        fix = "Start it, or correct CELERY_BROKER_URL. Meanwhile `webhooks work` can process the events."
        return error("broker", f"It cannot be reached ({type(fault).__name__}).", fix)
    return ok("broker", "It answers.")


def queues() -> Iterator[Finding]:
    served = [worker.queues for worker in live_workers()]
    for queue in sorted(WebhookEndpoint.objects.values_list("queue", flat=True).distinct()) or [""]:
        if not any(each is None or queue in each for each in served):
            celery = f"celery -A <project> worker{f' -Q {queue}' if queue else ''}"
            name = f"the queue {queue!r}" if queue else "the default queue"
            fix = f"Start `{celery if waking.uses_celery() else 'manage.py webhooks work'}`."
            yield error("workers", f"No worker of {name} is running.", fix)


def releases() -> Iterator[Finding]:
    by_handlers: dict[frozenset[str], list[str]] = {}
    for worker in live_workers():
        by_handlers.setdefault(frozenset(worker.handlers), []).append(worker.name)
    for handlers, names in by_handlers.items():
        differences = {"lacks": registry.handlers.keys() - handlers, "also has": handlers - registry.handlers.keys()}
        if told := " and ".join(f"{verb} {some_of(which)}" for verb, which in differences.items() if which):
            yield warning("releases", f"The code of {some_of(names)} {told}.", "Restart those workers on this code.")
