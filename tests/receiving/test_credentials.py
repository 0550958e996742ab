"""Credentials are kept out of storage by their value, wherever a request repeats them."""

import base64
import json
from urllib.parse import quote

import pytest
from django.apps import apps

from tests.providers.sender import deliver, stored
from webhook_inbox.models import Notice, Rejection
from webhook_inbox.operations import rejections
from webhook_inbox.operations.secrets import revoke
from webhook_inbox.testing import send_webhook

CORE = "never0stored0value"
SECRET = f"{CORE}+/="
QUERY = f"shop=example.com&token={quote(SECRET, safe='')}"
BASIC = base64.b64encode(f"user:{SECRET}".encode()).decode()


@pytest.fixture
def token(make_endpoint):
    return make_endpoint(provider="token", secret=SECRET)


def every_row():
    models = apps.get_app_config("webhook_inbox").get_models()
    return repr([list(model.objects.values()) for model in models])


@pytest.mark.parametrize(
    "copy",
    [
        f"/webhooks/shop/?{QUERY}",
        f"/webhooks/shop/?token={SECRET}",
        f"/webhooks/shop/?{QUERY.replace('%2B', '%2b')}",
        quote(f"https://example.com/?{QUERY}", safe=""),
        QUERY,
        json.dumps({"token": SECRET}),
    ],
)
@pytest.mark.parametrize(("body", "is_right", "status"), [(b"{}", True, 200), (b"{", True, 400), (b"{}", False, 401)])
def test_a_header_that_repeats_the_token_is_not_stored(make_endpoint, copy, body, is_right, status):
    make_endpoint(provider="token", secret=SECRET if is_right else "another-secret")
    headers = {"x-waws-unencoded-url": copy, "x-shop": "example.com"}

    assert deliver("shop", body, headers, query=QUERY).status_code == status

    assert CORE not in every_row()
    (row,) = stored() or Rejection.objects.all()
    assert row.headers["x-shop"] == "example.com"


@pytest.mark.parametrize("value", [f"Bearer {SECRET}", f"Basic {BASIC}"])
def test_nor_is_a_proxys_copy_of_authorization(token, value):
    assert deliver("shop", b"{}", {"authorization": value, "x-upstream-login": value}).status_code == 200

    assert "x-upstream-login" not in stored()[0].headers


def test_a_secret_in_the_body_is_starred_and_a_resend_is_a_duplicate(token):
    payload = {"event_id": "1", "token": SECRET, "hook": {"url": f"https://example.com/?{QUERY}"}}

    for indent in (None, None, 2):
        deliver("shop", json.dumps(payload, indent=indent).encode(), {}, query=QUERY)

    (event,) = stored()
    assert event.payload == payload | {
        "token": "***",
        "hook": {"url": "https://example.com/?shop=example.com&token=***"},
    }
    assert CORE not in every_row()


def test_a_kept_request_with_the_secret_in_its_body_is_encrypted_and_can_be_accepted(token):
    deliver("shop", f"[{json.dumps(SECRET)}]".encode(), {"x-webhook-token": SECRET})
    assert CORE not in every_row()

    rejections.accept(Rejection.objects.get())

    assert stored()[0].payload == ["***"]


@pytest.mark.parametrize("secret", ["order", "1234567890123456789"])
def test_a_secret_that_could_be_data_changes_no_payload(make_endpoint, secret):
    make_endpoint(provider="token", secret=secret)
    payload = {"type": "order.paid", "number": 1234567890123456789}

    send_webhook("shop", payload)

    assert stored()[0].payload == payload


@pytest.mark.parametrize("where", ["database", "revoked", "settings"])
def test_a_notice_does_not_show_what_has_become_the_secret(settings, make_endpoint, admin_client, where):
    endpoint = make_endpoint("notion", "notion")
    deliver("notion", json.dumps({"verification_token": CORE}).encode(), {})
    page = f"/admin/webhook_inbox/webhookendpoint/{endpoint.pk}/"
    assert CORE in admin_client.get(page, follow=True).text

    if where == "settings":
        settings.WEBHOOK_INBOX = {"ENDPOINTS": {"notion": {"provider": "notion", "secrets": [CORE]}}}
    else:
        secret = endpoint.add_secret(CORE)
        if where == "revoked":
            revoke(secret)

    assert CORE not in admin_client.get(page, follow=True).text
    assert CORE not in Notice.objects.get().text()


@pytest.mark.parametrize(
    ("query", "value"),
    [("shopify", "a.myshopify.com"), ("key=orders", "orders/create"), ("signup=letter", "letter.sent")],
)
def test_a_header_that_only_shares_a_word_with_the_query_stays(token, query, value):
    deliver("shop", b"{}", {"x-webhook-token": SECRET, "x-topic": value}, query=query)

    assert stored()[0].headers["x-topic"] == value


def test_a_refused_request_keeps_its_path_for_the_log(token):
    response = deliver("shop", b"{}", {}, query="shop")

    assert (response.wsgi_request.META["PATH_INFO"], response.wsgi_request.GET) == ("/webhooks/shop/", {})
