"""The admin and the API ask for the same permissions. The commands ask for none."""

import json
import re
from pathlib import Path

import pytest

import webhook_inbox
from tests.api.conftest import CARD, all_codenames
from tests.manual.pages import names, rows
from tests.operations.helpers import fail_on
from tests.processing.helpers import send
from tests.tables.test_filters import undone
from tests.telemetry.helpers import deliver
from webhook_inbox.models import InboxEvent, WebhookEndpoint
from webhook_inbox.operations import replay
from webhook_inbox.operations.permissions import PERMISSIONS
from webhook_inbox.testing import drain

ENDPOINT = "webhookendpoint/{endpoint}/"
NEW = {"slug": "new", "provider": "meta"}
FORM = {"source": "shop", "enabled": "on", "max_body_size": 1000, "keep_payloads_days": 30, "keep_keys_days": 90}
SECRET_OPTION = {"verify_token": "x"}

# For each operation, its requests to the admin and to the API. One with data is a POST, unless it names its method.
REQUESTS = {
    "view_events": (
        ["overview/", "inboxevent/", "inboxevent/{event}/", "failure/", "replay/", "replay/{replay}/"],
        ["status/", "events/", "events/{event}/", "failure-groups/", "replays/", "replays/{replay}/"],
    ),
    "view_payloads": (["inboxevent/{event}/"], ["events/{event}/", "events/{event}/attempts/"]),
    "download_event": (["inboxevent/{event}/body/"], ["events/{event}/body/"]),
    "replay": (
        [("replay/new/?id={event}", {})],
        [("events/{event}/replay/", {}), ("events/replay/", {"endpoint": "shop"})],
    ),
    "cancel_replay": ([("replay/{replay}/cancel/", {})], [("replays/{replay}/cancel/", {})]),
    "force": (
        [("replay/force/?id={event}", {"handler": "failing"})],
        [(route, {"handler": "failing", "force": True}) for route in ("events/{event}/replay/", "events/replay/")],
    ),
    "erase": (
        [("inboxevent/erase/?id={event}", {})],
        [("events/{event}/erase/", {}), ("events/erase/", {"endpoint": "shop"})],
    ),
    "pause_handler": ([("failure/pause/", {"handler": "failing"})], [("handlers/pause/", {"name": "failing"})]),
    "view_rejections": (["rejection/", "rejection/{rejection}/change/"], ["rejections/", "rejections/{rejection}/"]),
    "download_rejection": (["rejection/{rejection}/change/"], ["rejections/{rejection}/body/"]),
    "resolve_rejection": (
        [(f"rejection/{{rejection}}/{verb}/", {}) for verb in ("accept", "dismiss")],
        [(f"rejections/{{rejection}}/{verb}/", {}) for verb in ("accept", "dismiss")],
    ),
    "view_audit_records": (["auditrecord/"], ["audit-records/"]),
    "view_endpoints": ([f"{ENDPOINT}change/"], ["endpoints/spare/secrets/"]),
    "add_endpoint": ([("webhookendpoint/add/", FORM | NEW)], [("endpoints/", NEW)]),
    "change_endpoint": (
        [(f"{ENDPOINT}change/", FORM | {"provider": "generic"})],
        [("endpoints/spare/", {"ordered": True}, "PATCH")],
    ),
    "delete_endpoint": ([(f"{ENDPOINT}delete/", {"post": "yes"})], [("endpoints/spare/", {}, "DELETE")]),
    "pause_endpoint": (
        [(f"{ENDPOINT}pause/", {}), (f"{ENDPOINT}resume/", {})],
        [("endpoints/spare/pause/", {}), ("endpoints/spare/", {"paused": True}, "PATCH")],
    ),
    "add_endpoint_with_secret": (
        [("webhookendpoint/add/", FORM | NEW | {"options": json.dumps(SECRET_OPTION)})],
        [("endpoints/", NEW | {"options": SECRET_OPTION}), ("endpoints/", NEW | {"secret": "x"})],
    ),
    "change_verification": (
        [(f"{ENDPOINT}change/", FORM | {"provider": "generic", "source": "stripe"})],
        [("endpoints/spare/", {"source": "stripe"}, "PATCH")],
    ),
    "change_secrets": (
        [f"{ENDPOINT}rotate/", (ENDPOINT + "secrets/{secret}/revoke/", {})],
        [("endpoints/spare/rotate/", {"secret": "another"}), ("endpoints/spare/secrets/{secret}/revoke/", {})],
    ),
    "capture": ([(f"{ENDPOINT}capture/", {})], [("endpoints/spare/capture/", {})]),
}

# Where a page or a form opens all the same, what shows that the operation was allowed.
SIGNS = {
    "view_payloads": lambda response, ids: CARD in response.text,
    "download_rejection": lambda response, ids: CARD in response.text,
    "view_endpoints": lambda response, ids: ids["fingerprint"] in response.text,
    "add_endpoint": lambda response, ids: WebhookEndpoint.objects.filter(slug="new").exists(),
    "add_endpoint_with_secret": lambda response, ids: WebhookEndpoint.objects.filter(slug="new").exists(),
    "change_verification": lambda response, ids: WebhookEndpoint.objects.filter(source="stripe").exists(),
}


@pytest.fixture
def ids(client, endpoint, make_endpoint):
    fail_on()
    event, spare = send(card=CARD), make_endpoint("spare")
    drain(raise_errors=False)
    deliver(client, json.dumps({"card": CARD}).encode())
    return {
        "event": event.pk,
        "replay": replay(InboxEvent.objects.none()).pk,
        "rejection": endpoint.rejections.get().pk,
        "endpoint": spare.pk,
        "secret": spare.secrets.get().pk,
        "fingerprint": spare.secrets.get().label,
    }


def to_admin(api, route, data=None):
    url = f"/admin/webhook_inbox/{route}"
    return api.client.get(url) if data is None else api.client.post(url, data)


def to_api(api, route, data=None, method="POST"):
    return api.call("GET" if data is None else method, route, data)


@pytest.mark.parametrize("operation", PERMISSIONS)
def test_an_operation_needs_exactly_the_permissions_of_its_entry(api, ids, operation):
    def is_allowed(send_request, request, codenames):
        route, *rest = [request] if isinstance(request, str) else request
        api.permit(*codenames)
        with undone():
            response = send_request(api, route.format(**ids), *rest)
            assert response.status_code < 400 or response.status_code == 403, response.content
            return response.status_code != 403 and SIGNS.get(operation, lambda *_: True)(response, ids)

    needed = PERMISSIONS[operation]
    page = PERMISSIONS["view_events"] if operation == "view_payloads" else ()  # It is only ever asked for within one.
    for send_request, requests in zip((to_admin, to_api), REQUESTS[operation], strict=True):
        for request in requests:
            assert is_allowed(send_request, request, [*needed, *page]), request
            assert [each for each in needed if is_allowed(send_request, request, all_codenames() - {each})] == []


def test_the_table_the_database_and_the_docs_have_the_same_permissions(db):
    documented = {name for row in rows("docs/admin.md", "Permissions") for name in names(row[0])}
    assert {codename for needed in PERMISSIONS.values() for codename in needed} == all_codenames() == documented


def test_pages_and_routes_name_only_entries_of_the_table(db):
    package = Path(webhook_inbox.__file__).parent
    files = [*package.glob("admin/*.py"), *package.glob("api/*.py"), *package.glob("templates/**/*.html")]
    text = "\n".join(file.read_text() for file in files)
    assert [codename for codename in all_codenames() if re.search(rf"\b{codename}\b", text)] == []
    assert set(re.findall(r"\bmay\.(\w+)", text)) <= PERMISSIONS.keys()  # A template takes a typo for a refusal.


def test_the_schema_says_what_each_route_needs(schema):
    described = {
        (method, path): re.search(r"\S Needs the permission (.*)\.$", route["description"])[1]
        for path, routes in schema["paths"].items()
        for method, route in routes.items()
    }
    assert described["get", "/api/events/"] == "view_inboxevent"
    assert described["post", "/api/events/erase/"] == "view_inboxevent and erase_inboxevent"
    assert described["get", "/api/endpoints/"] == "view_webhookendpoint"
    assert described["delete", "/api/endpoints/{slug}/"] == "delete_webhookendpoint"
