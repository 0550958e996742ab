"""The one table of permissions. The admin and the API name an operation, and never a permission."""

from typing import Any

_REPLAY = ("view_inboxevent", "replay_inboxevent")

# A user needs all the codenames of an operation.
PERMISSIONS: dict[str, tuple[str, ...]] = {
    "view_events": ("view_inboxevent",),
    "view_payloads": ("view_payload",),  # Asked for within a page or a search that the user may already use.
    "download_event": ("view_inboxevent", "view_payload"),
    "replay": _REPLAY,
    "cancel_replay": _REPLAY,
    "force": (*_REPLAY, "force_inboxevent"),
    "erase": ("view_inboxevent", "erase_inboxevent"),
    "pause_handler": ("replay_inboxevent",),
    "view_rejections": ("view_rejection",),
    "download_rejection": ("view_rejection", "view_payload"),
    "resolve_rejection": ("view_rejection", "replay_inboxevent"),
    "view_audit_records": ("view_auditrecord",),
    "view_endpoints": ("view_webhookendpoint",),
    "add_endpoint": ("add_webhookendpoint",),
    "change_endpoint": ("change_webhookendpoint",),
    "delete_endpoint": ("delete_webhookendpoint",),
    "pause_endpoint": ("change_webhookendpoint",),
    "add_endpoint_with_secret": ("add_webhookendpoint", "manage_secrets"),
    # Its provider, source or options, or taking it over from settings. Each decides who can feed a handler.
    "change_verification": ("change_webhookendpoint", "manage_secrets"),
    "change_secrets": ("view_webhookendpoint", "manage_secrets"),
    "capture": ("manage_secrets",),
}


def missing(user: Any, *operations: str) -> list[str]:
    """Return the codenames that the user lacks for these operations. The API's anonymous user may be None."""
    needed = dict.fromkeys(codename for operation in operations for codename in PERMISSIONS[operation])
    return [codename for codename in needed if not (user and user.has_perm(f"webhook_inbox.{codename}"))]
