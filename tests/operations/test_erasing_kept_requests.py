"""Which of the requests that became no event an erasure takes."""

import gzip
import json

import pytest

from webhook_inbox.models import InboxEvent, Rejection, WebhookEndpoint
from webhook_inbox.operations import Filters, erase
from webhook_inbox.operations.rejections import start_capture
from webhook_inbox.testing import send_webhook

FORGED = {"X-Webhook-Signature": "v1=" + "0" * 64}


def refused(slug, body, **headers):
    """Send the body as it is, with no id of ours, and return the id of the rejection that it becomes."""
    body = body if isinstance(body, str | bytes) else json.dumps(body)
    assert send_webhook(slug, body, event_id="", headers=headers).status_code >= 400
    return Rejection.objects.latest("pk").pk


def erased_by(**given):
    before = set(Rejection.objects.filter(resolution="erased").values_list("pk", flat=True))
    planned, done = erase(Filters(**given), dry_run=True), erase(Filters(**given))
    erased = set(Rejection.objects.filter(resolution="erased").values_list("pk", flat=True)) - before
    assert planned.rejections == done.rejections == len(erased)
    return erased


@pytest.mark.parametrize("kept", ["plain", "gzipped", "captured"])
def test_an_object_id_matches_only_where_the_provider_reads_one(endpoint, kept):
    def keep(payload):
        if kept == "gzipped":
            return refused("shop", gzip.compress(json.dumps(payload).encode()), **{"Content-Encoding": "gzip"})
        return refused("shop", payload, **(FORGED if kept == "captured" else {}))

    start_capture(endpoint)
    ours = keep({"data": {"id": 1042, "amount": 5}})
    theirs = keep({"data": {"id": 7, "amount": 1042}})

    assert erased_by(account="1042") == set()
    assert erased_by(object_id="1042") == {ours}
    assert erased_by(value="1042") == {theirs}


def test_the_endpoints_own_path_says_where_the_object_id_is(make_endpoint):
    make_endpoint(options={"object_id_path": "order"})
    ours, _ = refused("shop", {"order": 1}), refused("shop", {"order": 2, "data": {"id": 1}})

    assert erased_by(object_id="1") == {ours}


def test_a_body_that_cannot_be_parsed_has_no_object_id_but_has_words(endpoint):
    broken = refused("shop", '{"data": {"id": 7, "amount": 1042}, ')

    assert erased_by(object_id="1042") == erased_by(object_id="7") == set()
    assert erased_by(value="1042") == {broken}


def test_an_account_in_a_header_is_read_whatever_the_body(make_endpoint):
    make_endpoint(provider="shopify")
    ours = refused("shop", "7, broken", **{"X-Shopify-Shop-Domain": "ours"})
    ours_too = refused("shop", [8], **{"X-Shopify-Shop-Domain": "ours"})
    sample = refused("shop", {}, **{"X-Shopify-Shop-Domain": "ours", "X-Shopify-Hmac-Sha256": "forged"})
    refused("shop", [7, "ours"], **{"X-Shopify-Shop-Domain": "theirs", "X-Note": "ours"})

    assert erased_by(account="ours", value=7) == {ours}
    assert erased_by(account="ours") == {ours_too, sample}
    assert Rejection.objects.get(resolution="").headers["x-shopify-shop-domain"] == "theirs"


@pytest.mark.parametrize("is_sound", [True, False])
def test_one_event_of_a_batch_must_pass_all_the_filters(make_endpoint, is_sound):
    endpoint = make_endpoint(provider="sendgrid")
    start_capture(endpoint)
    items = [{"sg_message_id": "m1", "email": "ada"}, {"sg_message_id": "m2", "email": "bob", "attempt": "m3"}]
    forged = {"X-Twilio-Email-Event-Webhook-Signature": "AAAA"}
    batch = refused("shop", items, **forged) if is_sound else refused("shop", [*items, "no event"])

    assert erased_by(object_id="m3") == erased_by(object_id="m1", value="bob") == set()
    assert erased_by(object_id="m2", value="bob") == {batch}


def test_a_value_is_found_in_a_header_but_is_not_the_length_of_the_body(endpoint):
    refused("shop", "x" * 1042)
    ours = refused("shop", "broken", **{"X-Customer": "1042"})

    assert erased_by(value=1042) == {ours}


def test_a_request_under_a_lost_key_is_still_known_by_its_headers(make_endpoint):
    start_capture(make_endpoint(provider="shopify"))
    ours = refused("shop", {"id": 1}, **{"X-Shopify-Shop-Domain": "ours", "X-Shopify-Hmac-Sha256": "forged"})
    Rejection.objects.update(sealed_request="unreadable")

    assert erased_by(object_id="1") == set()
    assert erased_by(account="ours") == {ours}


def test_a_broken_endpoint_stops_no_erasure(endpoint, caplog):
    kept = refused("shop", {"data": {"id": "cus_1"}})
    WebhookEndpoint.objects.update(provider="gone")

    assert erased_by(value="cus_1") == {kept}
    assert "cannot be searched by object id or account" in caplog.text


def test_an_event_takes_the_capture_of_an_earlier_try_with_it(endpoint):
    start_capture(endpoint)
    ours, _ = (refused("shop", {"event_id": name, "event_type": "paid"}, **FORGED) for name in ("evt_1", "evt_2"))
    send_webhook("shop", {"event_id": "evt_1", "event_type": "paid"})

    assert erased_by(event_id="evt_1") == {ours}
    assert InboxEvent.objects.get().cleared == "erased"
