import dataclasses
import json
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.api.conftest import CARD
from tests.processing.helpers import effects, send, status
from webhook_inbox.models import InboxEvent, Replay
from webhook_inbox.operations import Filters
from webhook_inbox.testing import drain, send_webhook


def ids(page):
    return [event["event_id"] for event in page["results"]]


@pytest.mark.parametrize("query", ["", "&value=even", "&type=order.*"])
def test_pages_lead_through_every_event_and_back(api, endpoint, query):
    sent = [send(f"evt_{number}", kind="even").event_id for number in range(7)]

    pages = [api.get(f"events/?page_size=3{query}")]
    send("arrives_meanwhile")
    while pages[-1]["next"]:
        pages.append(api.get(pages[-1]["next"]))

    assert [event_id for page in pages for event_id in ids(page)] == sent[::-1]
    assert ids(api.get(pages[-1]["previous"])) == ids(pages[-2])


def test_filters_narrow_the_list(api, failed):
    (group,) = api.get("failure-groups/")
    assert group.items() >= {"handler": "charge", "error_type": "PermanentError", "failed": 1, "retrying": 0}.items()
    for query in ["status=failed", "event_id=evt_failed", f"value={CARD}", f"group={group['group']}", "limit=1"]:
        assert ids(api.get(f"events/?{query}")) == ["evt_failed"]
    assert ids(api.get("events/?endpoint=shop&source=shop&handler=charge&since=1h")) == ["evt_failed", "evt_paid"]
    assert ids(api.get("events/?until=1h")) == []


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("events/?staus=failed", "Did you mean 'status'?"),
        ("events/?status=faild", "Did you mean 'failed'?"),
        ("events/?endpoint=shpo", "Did you mean 'shop'?"),
        ("events/?handler=chrage", "Did you mean 'charge'?"),
        ("events/?endpoint=", "may not be blank"),
        ("events/?status=failed&status=processed", "Give this once"),
        ("events/?page_size=501", "500"),
        ("events/?event_id=%00", "Null characters"),
        ("rejections/?reason=signature_mismach", "Did you mean 'signature_mismatch'?"),
        ("endpoints/?slug=shop", "Unknown here"),
    ],
)
def test_a_mistaken_filter_is_refused_with_advice(api, failed, route, words):
    assert words in str(api.get(route, 400)).replace("\\", "")


@pytest.mark.parametrize("route", ["events/?cursor=cD1h", "events/?cursor=cD0t", f"events/{10**30}/", "events/0/"])
def test_what_is_not_there_is_a_404(api, route):
    assert api.call("GET", route).status_code == 404


def test_a_list_reads_no_body_and_its_queries_do_not_grow(api, make_endpoint):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            api.get("events/")
        return [query["sql"] for query in captured]

    send(slug=make_endpoint("first").slug)
    few = queries()
    for number in range(5):
        send(slug=make_endpoint(f"shop-{number}").slug)

    assert len(queries()) == len(few)
    assert not [sql for sql in few if '"body"' in sql or '"headers"' in sql]


def test_an_event_shows_its_handlers_and_attempts(api, failed):
    event = api.get(f"events/{failed.pk}/")
    assert (event["status"], event["endpoint"], event["payload"]["card"]) == ("failed", "shop", CARD)
    assert event["handlers"] == [{"handler": "charge", "state": "failed", "next_retry": None, "times_forced": 0}]
    (attempt,) = api.get(f"events/{failed.pk}/attempts/")["results"]
    assert (attempt["outcome"], attempt["error"]) == ("failed", f"Declined: {CARD}")


def test_digits_and_odd_text_survive(api, endpoint):
    body = rb'{"event_id": "a\u0000\ud800", "n": [9007199254740993, 1e999, 0.10000000000000000001], "\udc00": "\u0000"}'
    send_webhook("shop", body)
    (listed,) = api.get("events/")["results"]

    detail = json.loads(api.call("GET", f"events/{listed['id']}/").content, parse_float=Decimal)
    assert detail["payload"] == json.loads(body, parse_float=Decimal)
    assert api.client.get("/api/events/", {"event_id": listed["event_id"]}).json()["results"] == [listed]
    download = api.call("GET", f"events/{listed['id']}/body/")
    assert (download.content, download["Content-Type"]) == (body, "application/octet-stream")


def test_a_payload_that_is_not_strict_json_is_given_as_text(api, endpoint):
    body = '{"event_id": "evt_1", "amount": NaN}'
    send_webhook("shop", body)
    assert api.get(f"events/{InboxEvent.objects.get().pk}/")["payload"] == body


def test_a_replay_is_previewed_started_and_followed(api, failed, broken):
    broken.clear()
    assert api.post("events/replay/", {"status": "failed", "dry_run": True})["replayable"] == 1
    assert status(failed) == "failed"

    replay = api.post("events/replay/", {"status": "failed"}, 202)
    assert (replay["actor"], replay["total"], replay["progress"]["waiting"]) == (api.user.username, 1, 1)
    drain()

    assert api.get(f"replays/{replay['id']}/")["progress"]["succeeded"] == 1
    assert effects() == ["evt_paid", "evt_failed"]


def test_a_replay_is_limited_and_cancelled(api, failed):
    replay = api.post("events/replay/", {"endpoint": "shop", "limit": 1, "rate": 0.5}, 202)
    assert api.post(f"replays/{replay['id']}/cancel/")["progress"]["cancelled"] == replay["total"] == 1
    assert [each["id"] for each in api.get("replays/")["results"]] == [replay["id"]]


def test_only_force_repeats_a_done_handler(api, failed):
    route = f"events/{InboxEvent.objects.get(event_id='evt_paid').pk}/replay/"
    api.post(route, status=202)
    drain()
    assert effects() == ["evt_paid"]

    api.post(route, {"force": True}, 400)
    api.post(route, {"force": True, "handler": "charge"}, 202)
    drain()
    assert effects() == ["evt_paid", "evt_paid"]


def test_an_erasure_is_previewed_and_leaves_a_receipt_without_the_value(api, failed):
    assert api.post("events/erase/", {"value": CARD, "dry_run": True})["events"] == 1
    assert api.get(f"events/{failed.pk}/")["payload"]

    erasure = api.post("events/erase/", {"value": CARD})

    assert api.get(f"events/{failed.pk}/")["payload"] is None
    api.get(f"events/{failed.pk}/body/", 404)
    records = api.get("audit-records/")["results"]
    assert (records[0]["id"], records[0]["actor"]) == (erasure["receipt"], api.user.username)
    assert CARD not in str(records)
    assert InboxEvent.objects.get(cleared="").event_id == "evt_paid"


def test_one_event_is_erased(api, failed):
    assert api.post(f"events/{failed.pk}/erase/")["events"] == 1
    assert InboxEvent.objects.get(cleared="erased") == failed


@pytest.mark.parametrize("operation", ["erase", "replay"])
@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("", None),
        ("", {"limit": 5}),
        ("", {"endpoint": "shop", "acount": "acct_1"}),
        ("", {"endpoint": "shop", "account": ""}),
        ("", {"endpoint": "shop", "account": None}),
        ("", {"endpoint": "shop", "account": "\ud800"}),
        ("", [{"endpoint": "shop"}]),
        ("?dry_run=true", {"endpoint": "shop"}),
    ],
)
def test_a_slip_never_widens_a_change(api, failed, operation, query, body):
    api.post(f"events/{operation}/{query}", body, 400)
    assert not Replay.objects.exists()
    assert not InboxEvent.objects.exclude(cleared="").exists()


@pytest.mark.parametrize(
    "body", ["{", "[" * 100_000, '{"limit": 1e999}', b"\xff", '{"value": "%s"}' % ("x" * 2**20)], ids=len
)
def test_an_unreadable_body_is_a_400(api, body):
    assert api.client.post("/api/events/erase/", body, "application/json").status_code == 400


def test_a_chunked_dry_run_is_not_taken_for_the_real_thing(api, failed):
    route, headers = f"/api/events/{failed.pk}/erase/", {"Transfer-Encoding": "chunked"}
    response = api.client.post(route, {"dry_run": True}, "application/json", headers=headers, CONTENT_LENGTH="")
    assert (response.status_code, status(failed)) == (411, "failed")


def test_the_status_tells_what_needs_a_person(api, failed):
    send()
    told = api.get("status/")
    assert (told["backlog"], told["failed"], told["failure_groups"][0]["handler"]) == (1, 1, "charge")
    assert told["endpoints"][0].items() >= {"slug": "shop", "state": "active", "backlog": 1}.items()
    assert "1 event failed" in told["problems"][0]


def test_a_handler_is_paused_and_resumed(api, endpoint, broken):
    api.post("handlers/pause/", {"name": "charge"}, 204)
    send("evt_1")
    drain()
    assert api.get("handlers/") == [{"name": "charge", "source": "shop", "patterns": [], "paused": True}]
    assert effects() == []

    api.post("handlers/resume/", {"name": "charge"}, 204)
    drain()
    assert effects() == ["evt_1"]


@pytest.mark.parametrize("blank", [None, "", " "])
@pytest.mark.parametrize("route", ["events/erase/", "events/replay/"])
def test_a_null_or_blank_filter_is_refused_by_name(api, failed, route, blank):
    for name in (field.name for field in dataclasses.fields(Filters)):
        if (route, name, blank) != ("events/replay/", "value", " "):  # Whitespace can be looked for.
            assert name in str(api.post(route, {"endpoint": "shop", name: blank}, 400))

    event = api.get(f"events/{failed.pk}/")
    assert (event["status"], event["cleared"]) == ("failed", "")


def test_a_duplicates_request_id_finds_the_event_which_lists_it(api, endpoint):
    event = send("evt_1")
    request_id = send_webhook("shop", event.payload)["X-Request-Id"]

    detail = api.get(f"events/{event.pk}/")

    assert ids(api.get(f"events/?request_id={request_id}")) == ["evt_1"]
    assert (detail["duplicates"], [each["request_id"] for each in detail["latest_duplicates"]]) == (1, [request_id])


def test_a_copys_request_id_finds_the_rejection(api, endpoint):
    request_ids = [send_webhook("shop", b"[]", event_id="1")["X-Request-Id"] for _ in range(2)]

    pages = [api.get(f"rejections/?request_id={each}")["results"] for each in request_ids]

    assert pages[0] == pages[1]
    assert [row["times"] for row in pages[0]] == [2]
