"""Where developer tools and SaaS senders differ from an ordinary signed POST."""

import base64
import hmac
import json
import time
from urllib.parse import urlencode

import pytest
import time_machine
from django.core.exceptions import ValidationError

from tests.providers.sender import VECTORS, deliver, make_sender, post, stored, vector_request
from webhook_inbox.models import Notice, Rejection, WebhookEndpoint
from webhook_inbox.providers import Event
from webhook_inbox.storage.store import Arrival, store
from webhook_inbox.testing import send_webhook

SECRET = "a-secret"
FORM = {"content-type": "application/x-www-form-urlencoded"}


def mac(text, algorithm="sha256", secret=SECRET):
    return hmac.digest(secret.encode(), text, algorithm)


def b64(raw):
    return base64.b64encode(raw).decode()


@pytest.fixture
def hook(make_endpoint):
    return lambda provider, **options: make_endpoint("hook", provider, SECRET, options=options)


@pytest.mark.parametrize(
    ("provider", "object_id", "account", "version", "seconds_before"),
    [
        ("gitlab", "99", "15", "", None),
        ("bitbucket", "3", "", "", None),
        ("gitea", "7001", "", "", None),
        ("linear", "020c67a1-ac0f-4bd6-9d10-2624ae576943", "5a445d71-0ae2-4cd2-b606-2b0c84850838", "", 4),
        ("sentry", "4501", "8103610a-b92e-45d8-9eb2-48be4579abc5", "", None),
        ("pagerduty", "PFAKE01", "", "", 4),
        ("jira", "10002", "", "", 3),
        ("notion", "0e5476ef-9754-4db5-b886-db64e91e456a", "742523da-ef59-4b4b-b184-09f46de05d0c", "2025-09-03", 3),
        ("workos", "user_fake_worka1", "", "", 4),
        ("hubspot", "501", "62000", "", 8),
        ("zendesk", "5158", "12345", "2022-11-06", 5),
        ("intercom", "880", "fakeapp1", "", 3),
        ("typeform", "responsetypea1", "", "", 4),
        ("docusign", "342fc83d-e903-467b-83b5-9d827f9c7e04", "4c122831-efef-40ac-a8b5-223dccd6f614", "v2.1", 3),
    ],
)
def test_the_columns_are_read(make_endpoint, provider, object_id, account, version, seconds_before):
    case = VECTORS[provider]["cases"][0]
    make_endpoint(provider, provider, case["secret"])

    with time_machine.travel(case["now"]):
        post(vector_request(case), provider)

    (event,) = stored()
    assert (event.object_id, event.account, event.schema_version) == (object_id, account, version)
    assert (event.occurred_at and case["now"] - int(event.occurred_at.timestamp())) == seconds_before


@pytest.mark.parametrize(
    ("provider", "counter"),
    [
        ("notion", "attempt_number"),
        ("intercom", "delivery_attempts"),
        ("hubspot", "attemptNumber"),
        ("docusign", "retryCount"),
        ("linear", "webhookTimestamp"),
    ],
)
def test_a_retry_with_a_changed_body_is_a_duplicate(hook, provider, counter):
    payload = hook(provider).get_provider().sample()

    for attempt in (1, 2):
        retry = payload | {counter: int(time.time() * 1000) + attempt}
        assert send_webhook("hook", retry, event_id="1").status_code == 200

    assert len(stored()) == 1


@pytest.mark.parametrize("provider", ["github", "bitbucket", "gitea", "jira", "sentry"])
def test_an_unsigned_id_cannot_hide_another_event(hook, provider):
    hook(provider)

    for number in (1, 2, 2):
        send_webhook("hook", {"number": number}, event_id="shared")

    assert [event.payload["number"] for event in stored()] == [1, 2]


@pytest.mark.parametrize(
    ("provider", "allowed"),
    [("linear", 28800), ("workos", 180), ("hubspot", 300), ("zendesk", 3600), ("calendly", 90000)],
)
@pytest.mark.parametrize("direction", [1, -1])
@time_machine.travel(1790000000, tick=False)
def test_the_window_holds_in_both_directions(make_endpoint, provider, allowed, direction):
    sender = make_sender(make_endpoint, provider)
    on_time, late = sender.compose(), sender.compose()
    on_time.arrived += direction * allowed
    late.arrived += direction * (allowed + 1)

    assert sender.post(sender.sign(on_time)).status_code == 200
    assert sender.post(sender.sign(late)).json() == {"error": "timestamp_out_of_window"}


@pytest.mark.parametrize(
    ("provider", "header", "prefix", "signs_the_form"),
    [("github", "x-hub-signature-256", "sha256=", True), ("gitea", "x-gitea-signature", "", False)],
)
def test_github_signs_the_form_and_gitea_the_json_in_it(hook, provider, header, prefix, signs_the_form):
    hook(provider)
    text = '{"title": "é + &"}'
    form = urlencode({"payload": text}).encode()
    right, wrong = (form, text.encode()) if signs_the_form else (text.encode(), form)
    headers = FORM | {f"x-{provider}-delivery": "1", f"x-{provider}-event": "push"}

    assert deliver("hook", form, headers | {header: prefix + mac(wrong).hex()}).status_code == 401
    assert deliver("hook", form, headers | {header: prefix + mac(right).hex()}).status_code == 200
    assert deliver("hook", form + b"&payload={}", headers | {header: prefix + mac(right).hex()}).status_code == 401
    assert [(event.payload, bytes(event.body)) for event in stored()] == [({"title": "é + &"}, form)]


@pytest.mark.parametrize("provider", ["github", "jira", "bitbucket"])
def test_sha1_is_no_fallback(hook, provider):
    hook(provider)

    response = deliver("hook", b"{}", {"x-hub-signature": "sha1=" + mac(b"{}", "sha1").hex()})

    assert response.json()["error"] in ("missing_required_headers", "invalid_signature_format")


def test_vercel_signs_with_sha1(hook):
    hook("vercel")
    body = b'{"id":"1","type":"deployment.ready","createdAt":1000000000000,"payload":{"deployment":{"id":"dpl_1"}}}'

    assert deliver("hook", body, {"x-vercel-signature": mac(body).hex()}).status_code == 401
    assert deliver("hook", body, {"x-vercel-signature": mac(body, "sha1").hex()}).status_code == 200
    assert [(event.object_id, event.occurred_at.year) for event in stored()] == [("dpl_1", 2001)]


def test_bitbucket_prefers_its_own_id_to_a_proxys(hook):
    hook("bitbucket")

    for attempt in ("1", "2"):
        send_webhook("hook", event_id="uuid", headers={"X-Request-Id": attempt, "X-Attempt-Number": attempt})

    assert [event.event_id for event in stored()] == ["uuid"]


def test_bitbuckets_ping_is_an_event_only_if_signed(hook):
    hook("bitbucket")

    assert deliver("hook", b'{"test":true}', {"x-event-key": "diagnostics:ping"}).status_code == 200
    assert stored() == []
    send_webhook("hook", {"test": True}, event_type="diagnostics:ping")
    assert len(stored()) == 1


def test_linear_believes_only_the_time_in_the_body(hook):
    hook("linear")
    headers = {"linear-delivery": "1", "linear-timestamp": str(int(time.time() * 1000))}

    for body, status in ((b'{"webhookTimestamp":1000}', 401), (b"{}", 400)):
        assert deliver("hook", body, headers | {"linear-signature": mac(body).hex()}).status_code == status
    assert stored() == []


@pytest.mark.parametrize("first_arrived", [False, True])
def test_linears_last_retry_may_keep_the_first_time(hook, first_arrived):
    hook("linear")
    body = b'{"webhookTimestamp":1790000000000}'
    headers = {"linear-delivery": "1", "linear-signature": mac(body).hex()}
    last = 60 + 3600 + 6 * 3600

    for delay in (0, last) if first_arrived else (last,):
        with time_machine.travel(1790000000 + delay):
            assert deliver("hook", body, headers).status_code == 200

    assert len(stored()) == 1


@pytest.mark.parametrize("body", [b"", b"{", b"[]"])
def test_linear_keeps_a_signed_body_that_it_cannot_use(hook, body):
    hook("linear")

    assert send_webhook("hook", body).json() == {"error": "invalid_payload"}
    assert bytes(Rejection.objects.get(authentic=True).body) == body


def test_sentry_loses_no_repeated_body_and_ignores_the_unsigned_time(hook):
    hook("sentry")
    headers = {"sentry-hook-signature": mac(b"{}").hex(), "sentry-hook-timestamp": "1"}

    for request_id in ("a", "a", "b", "", ""):
        deliver("hook", b"{}", headers | {"request-id": request_id})

    assert len(stored()) == 4


def test_pagerduty_ignores_other_versions(hook):
    hook("pagerduty")
    body = b'{"event":{"id":"1"}}'

    assert deliver("hook", body, {"x-pagerduty-signature": f"v2={mac(body).hex()}"}).status_code == 401
    assert deliver("hook", body, {"x-pagerduty-signature": f"v2=x, v1=é, v1={mac(body).hex()}"}).status_code == 200


def test_notions_token_is_shown_to_staff_and_never_adopted(db, caplog):
    caplog.set_level("DEBUG")
    endpoint = WebhookEndpoint.objects.create(slug="hook", provider="notion")
    event = b'{"id":"1","type":"page.created"}'

    assert deliver("hook", b'{"verification_token":"secret_abc"}', {}).status_code == 200

    notice = Notice.objects.get()
    assert "secret_abc" in notice.text()
    assert not notice.verified
    assert "secret_abc" not in notice.encrypted_text + caplog.text
    signature = {"x-notion-signature": "sha256=" + mac(event, secret="secret_abc").hex()}
    assert deliver("hook", event, signature).status_code == 503
    endpoint.add_secret("secret_abc")
    assert deliver("hook", event, signature).status_code == 200


@pytest.mark.parametrize("extra", [{"data": {"verification_token": "x"}}, {"verification_token": "x"}])
def test_a_notion_event_that_mentions_a_token_is_an_event(hook, extra):
    hook("notion")

    send_webhook("hook", {"id": "1", **extra})

    assert (len(stored()), Notice.objects.count()) == (1, 0)


@pytest.mark.parametrize("comma", [",", ", "])
def test_workos_takes_either_spacing(hook, comma):
    hook("workos")
    sent, body = int(time.time() * 1000), b'{"id":"1"}'
    signature = mac(f"{sent}.".encode() + body).hex()

    assert deliver("hook", body, {"workos-signature": f"t={sent}{comma}v1={signature}"}).status_code == 200


@pytest.mark.parametrize(
    ("options", "signed_url", "status"),
    [
        ({}, "https://testserver/webhooks/hook/?a=x@y:/%20%26%253A", 200),
        ({}, "https://testserver/webhooks/hook/?a=x%40y%3A%2F%20%26%253A", 401),
        ({}, "https://testserver/webhooks/hook/", 401),
        ({"public_url": "https://example.com/in"}, "https://example.com/in?a=x@y:/%20%26%253A", 200),
    ],
)
def test_hubspot_signs_the_public_url_with_some_escapes_decoded(hook, options, signed_url, status):
    hook("hubspot", **options)
    sent = str(int(time.time() * 1000))
    signature = b64(mac(f"POST{signed_url}[{{}}]{sent}".encode()))
    headers = {"x-hubspot-request-timestamp": sent, "x-hubspot-signature-v3": signature}

    assert deliver("hook", b"[{}]", headers, query="a=x%40y%3A%2F%20%26%253A").status_code == status


def test_hubspot_keys_each_item_on_its_exact_content_however_it_is_batched(hook):
    hook("hubspot")
    first, second, third = ({"eventId": 1, "subscriptionType": "a", "objectId": 2**53 + n} for n in range(3))

    send_webhook("hook", [first, second])
    send_webhook("hook", [third, second | {"attemptNumber": 1}, third])

    assert [event.payload for event in stored()] == [first, second, third]


def post_from_workflow(payload, query=""):
    body, sent = json.dumps(payload).encode(), str(int(time.time() * 1000))
    url = f"https://testserver/webhooks/hook/?{query}".removesuffix("?")
    signature = b64(mac(f"POST{url}".encode() + body + sent.encode()))
    headers = {"x-hubspot-request-timestamp": sent, "x-hubspot-signature-v3": signature}
    assert deliver("hook", body, headers, query=query).status_code == 200


MODIFIED = {"value": "1790000000000"}
DEAL = {"portalId": 62, "objectId": 7, "objectTypeId": "0-3", "properties": {"hs_lastmodifieddate": MODIFIED}}
CONTACT = {"portal-id": 62, "vid": 7, "properties": {"lastmodifieddate": MODIFIED}}
ACTION = {"callbackId": "ap-1", "origin": {"portalId": 62}, "object": {"objectId": 7, "objectType": "DEAL"}}
CHOSEN_FIELDS = {"portalId": 62, "objectId": 7, "objectType": "TICKET"}


@pytest.mark.parametrize(
    ("payload", "scope", "moment"),
    [
        (DEAL, "0-3", 1790000000),
        (CONTACT, "vid", 1790000000),
        (ACTION, "object.objectId.DEAL:undated", None),
        (CHOSEN_FIELDS, "TICKET:undated", None),
    ],
)
def test_a_hubspot_workflow_posts_one_event(hook, payload, scope, moment):
    hook("hubspot")

    post_from_workflow(payload)

    (event,) = stored()
    assert (event.event_type, event.object_id, event.object_scope, event.account) == ("workflow", "7", scope, "62")
    assert (event.payload, event.occurred_at and event.occurred_at.timestamp()) == (payload, moment)


@pytest.mark.parametrize(
    ("payload", "hours", "events"),
    [(DEAL, 21, 1), (DEAL, 23, 2), (CHOSEN_FIELDS, 21, 1), (CHOSEN_FIELDS, 23, 2), (ACTION, 72, 1)],
)
def test_an_equal_body_from_a_hubspot_workflow_is_first_a_retry_and_later_a_new_run(hook, payload, hours, events):
    hook("hubspot")

    for delay in (0, hours * 3600):
        with time_machine.travel(1790000000 + delay):
            post_from_workflow(payload)

    assert len(stored()) == events


def test_the_query_tells_hubspot_workflows_apart(hook):
    hook("hubspot")

    for name in ("welcome", "invoice", "invoice"):
        post_from_workflow(DEAL, f"workflow={name}")

    assert len(stored()) == 2


def test_a_hubspot_subscriptions_event_is_the_same_alone_as_in_a_list(hook):
    hook("hubspot")
    item = {"eventId": 1, "subscriptionType": "deal.creation", "objectId": 7}

    post_from_workflow([item], "app=1")
    post_from_workflow(item, "app=1")

    assert [event.event_type for event in stored()] == ["deal.creation"]


def test_a_zendesk_trigger_is_keyed_on_its_invocation(hook):
    hook("zendesk", object_id_path="id")
    payload = {"id": "5158", "type": "incident", "time": "2020-01-01T00:00:00Z"}

    for invocation in ("1", "2", "2"):
        send_webhook("hook", payload, event_id=invocation)

    seen = [(event.event_id, event.event_type, event.object_id, event.occurred_at, event.payload) for event in stored()]
    assert seen == [(invocation, "trigger", "5158", None, payload) for invocation in ("1", "2")]


def test_a_zendesk_subscription_is_keyed_on_its_signed_id(hook):
    hook("zendesk")

    for invocation in ("1", "2"):
        send_webhook("hook", event_id="signed", headers={"X-Zendesk-Webhook-Invocation-Id": invocation})

    assert [event.event_id for event in stored()] == ["signed"]


def test_zendesks_published_test_secret_is_refused(hook):
    with pytest.raises(ValidationError, match="published test secret"):
        hook("zendesk").add_secret(b64(b"this_secret_is_for_testing_only"))


def test_intercoms_check_needs_no_secret(db):
    WebhookEndpoint.objects.create(slug="hook", provider="intercom")

    assert deliver("hook", b"", {}, method="HEAD").status_code == 200
    assert deliver("hook", b"", {}, method="GET").status_code == 405


def test_each_intercom_ping_is_an_event(hook):
    hook("intercom")

    for _ in range(2):
        send_webhook("hook", json.dumps({"type": "notification_event", "id": None, "topic": "ping"}))

    assert [event.event_type for event in stored()] == ["ping", "ping"]


def test_calendly_tells_an_invitees_events_apart(hook):
    hook("calendly")
    created = {"event": "invitee.created", "created_at": "2026-09-21T14:13:16Z", "payload": {"uri": "u"}}
    others = [{"event": "invitee.canceled"}, {"created_at": "2026-09-21T14:13:17Z"}, {"payload": {"uri": "v"}}]
    without_uri = [{"payload": {"name": name}} for name in "ab"]

    for change in ({}, *others, *without_uri):
        send_webhook("hook", created | change)
    send_webhook("hook", created | {"payload": {"uri": "u", "status": "changed before the retry"}})

    assert len(stored()) == 6


def calendly_update(fraction):
    event_type = {"uri": "u", "updated_at": f"2026-09-21T14:13:16.{fraction}Z"}
    return {"event": "event_type.updated", "created_at": "2026-09-21T14:13:16.000000Z", "payload": event_type}


def test_calendly_keeps_two_updates_of_one_second(hook):
    hook("calendly")

    for fraction in (1, 2, 2):
        send_webhook("hook", calendly_update(fraction))

    assert [event.payload for event in stored()] == [calendly_update(1), calendly_update(2)]


def test_a_calendly_update_that_an_earlier_release_stored_stays_a_duplicate(hook):
    former_id = "9798e8c07f982dab6297a4539400fc7c83c03e37774271aa34b28f14d1d335d5"
    store(hook("calendly"), [Event(id=former_id, type="", body=json.dumps(calendly_update(1)).encode())], Arrival())

    for fraction in (1, 2):
        send_webhook("hook", calendly_update(fraction))

    assert [event.payload for event in stored()] == [calendly_update(1), calendly_update(2)]


def test_docusign_keeps_each_recipients_event(hook):
    hook("docusign")

    for recipient in ("1", "2"):
        send_webhook("hook", {"event": "recipient-completed", "data": {"envelopeId": "e", "recipientId": recipient}})

    assert [event.object_id for event in stored()] == ["e", "e"]


def test_docusign_can_include_a_document_of_25_mb_under_a_raised_limit(make_endpoint):
    make_endpoint("hook", "docusign", "a-key", max_body_size=50_000_000)
    body = b'{"PDFBytes": "%s"}' % b64(bytes(25_000_000)).encode()
    signature = b64(hmac.digest(b"a-key", body, "sha256"))

    assert deliver("hook", body, {"x-docusign-signature-1": signature}).status_code == 200


def test_docusign_tries_every_numbered_header(hook):
    hook("docusign")
    headers = {f"x-docusign-signature-{number}": b64(bytes(32)) for number in range(1, 100)}

    assert deliver("hook", b"{}", headers).status_code == 401
    assert deliver("hook", b"{}", headers | {"x-docusign-signature-100": b64(mac(b"{}"))}).status_code == 200
    assert not any("signature" in name for name in stored()[0].headers)


def test_dropboxs_challenge_is_echoed_as_inert_text(hook, settings):
    settings.SECURE_CONTENT_TYPE_NOSNIFF = False
    hook("dropbox")

    response = deliver("hook", b"", {}, method="GET", query="challenge=%3Cb%3E+%C3%A9")

    assert (response.status_code, response.content.decode()) == (200, "<b> é")
    assert (response["Content-Type"].partition(";")[0], response["X-Content-Type-Options"]) == ("text/plain", "nosniff")
    assert deliver("hook", b"{}", {}, query="challenge=a").status_code == 400
    assert stored() == []
