"""Ways to break the engine, with which the fault run shows that it would notice."""

from dataclasses import replace

from webhook_inbox.processing.registry import registry
from webhook_inbox.storage import outcomes


def remove_claim_guard():
    assert "claim" in outcomes.GUARD
    outcomes.GUARD = "AND %s <> 0 AND %s <> 0"


def remove_shared_transaction():
    registry.handlers = {name: replace(each, atomic=False) for name, each in registry.handlers.items()}
