import json
import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from tests.admin.incident import AUDIT, EVENTS, FAILURES, OVERVIEW, REPLAYS, Shop, ingest
from tests.processing.helpers import effects, send
from webhook_inbox import PermanentError, RetryLater, handler
from webhook_inbox.admin import events as events_admin
from webhook_inbox.admin import replays as replays_admin
from webhook_inbox.models import Attempt, AuditRecord, InboxEvent, PausedHandler, Rejection, Replay
from webhook_inbox.operations import pausing, replay
from webhook_inbox.operations.finding.outcomes import handler_outcomes
from webhook_inbox.testing import drain, send_webhook

VIEW, REPLAY = "view_inboxevent", "replay_inboxevent"
PAGES = {
    OVERVIEW: [VIEW],
    FAILURES: [VIEW],
    FAILURES + "{group}/": [VIEW],
    EVENTS: [VIEW],
    EVENTS + "{event}/": [VIEW],
    EVENTS + "{event}/body/": [VIEW, "view_payload"],
    EVENTS + "erase/?id={event}": [VIEW, "erase_inboxevent"],
    REPLAYS: [VIEW],
    REPLAYS + "{replay}/": [VIEW],
    REPLAYS + "new/?group={group}": [VIEW, REPLAY],
    REPLAYS + "force/?id={event}": [VIEW, REPLAY, "force_inboxevent"],
    AUDIT: ["view_auditrecord"],
}
CHANGES = {
    FAILURES + "pause/": [REPLAY],
    FAILURES + "resume/": [REPLAY],
    EVENTS + "erase/?id={event}": [VIEW, "erase_inboxevent"],
    REPLAYS + "new/?group={group}": [VIEW, REPLAY],
    REPLAYS + "force/?id={event}": [VIEW, REPLAY, "force_inboxevent"],
    REPLAYS + "{replay}/cancel/": [VIEW, REPLAY],
}
MARKUP = "<script>alert(1)</script>"
PAID = {"handler": "shop.webhooks.mark_paid"}


@pytest.fixture
def ids(endpoint):
    """An event, full of markup, that has failed and is being replayed."""
    Shop()
    payload = {"event_id": MARKUP, "event_type": "invoice.paid", "customer": f"cus_private{MARKUP}"}
    send_webhook("shop", {**payload, "data": {"id": MARKUP}, MARKUP: 1}, headers={"X-Note": f"private{MARKUP}"})
    send(event_type=MARKUP, data={"id": MARKUP})
    drain(raise_errors=False)
    attempt = Attempt.objects.get()
    record = replay(InboxEvent.objects.filter(status="failed"), actor=MARKUP, description=MARKUP)
    return {"event": attempt.event_id, "group": attempt.group, "replay": record.pk}


@pytest.fixture
def oncall(staff):
    return staff("all", username="oncall")


def text_of(response):
    assert response.status_code == 200
    return " ".join(unescape(strip_tags(response.content.decode())).split())


def listed(client, query=""):
    return [event.event_id for event in client.get(EVENTS + query).context["events"]]


def form_action(client, url):
    return url.partition("?")[0] + unescape(re.search(r'action="(\?[^"]*)"', client.get(url).content.decode())[1])


def lacking_one(permissions):
    return [[each for each in permissions if each != missing] for missing in permissions]


@pytest.mark.parametrize(("url", "permissions"), PAGES.items())
def test_a_page_needs_exactly_its_permissions(ids, staff, client, url, permissions):
    url = url.format(**ids)
    assert client.get(url).url.startswith("/admin/login/")
    assert {staff(*fewer).get(url).status_code for fewer in lacking_one(permissions)} == {403}
    assert staff(*permissions).get(url).status_code == 200


@pytest.mark.parametrize(("url", "permissions"), CHANGES.items())
def test_a_change_needs_its_permissions_a_post_and_a_csrf_token(ids, staff, url, permissions):
    url = url.format(**ids)
    if "resume" in url:
        PausedHandler.objects.create(name=PAID["handler"])
    records = AuditRecord.objects.count()
    assert {staff(*fewer).post(url, PAID).status_code for fewer in lacking_one(permissions)} == {403}
    assert staff("all", enforce_csrf_checks=True).post(url, PAID).status_code == 403
    assert staff("all").get(url).status_code in (200, 405)
    assert AuditRecord.objects.count() == records

    assert staff(*permissions, username="ada").post(url, PAID).status_code == 302
    assert AuditRecord.objects.latest("pk").actor == "ada"


@pytest.mark.parametrize("use_tz", [True, False])
def test_every_page_keeps_a_senders_text_as_text_and_has_no_inline_code(settings, request, oncall, use_tz):
    settings.USE_TZ, settings.TIME_ZONE, settings.USE_THOUSAND_SEPARATOR = use_tz, "Asia/Kolkata", True
    ids = request.getfixturevalue("ids")
    for url in {*PAGES, f"{EVENTS}?q={MARKUP}", f"{EVENTS}?endpoint={MARKUP}", f"{OVERVIEW}?q={MARKUP}"}:
        response = oncall.get(url.format(**ids))
        assert response.status_code == 200
        if "body" not in url:
            assert MARKUP not in response.content.decode(), url
            assert not re.search(r"<script>|\sstyle=|\son[a-z]+=", response.content.decode()), url
    assert MARKUP in text_of(oncall.get(f"{EVENTS}{ids['event']}/"))


def test_payloads_headers_and_error_texts_need_their_own_permission(ids, staff):
    viewer, reader = staff(VIEW, REPLAY, "force_inboxevent", "erase_inboxevent", "view_auditrecord"), staff("all")
    assert not [url for url in PAGES if b"private" in viewer.get(url.format(**ids)).content]
    for url in (EVENTS + "{event}/", FAILURES + "{group}/"):
        assert "No order for cus_private" in text_of(reader.get(url.format(**ids)))


def test_a_traceback_begins_at_the_handler(ids, oncall):
    shown = text_of(oncall.get(f"{FAILURES}{ids['group']}/"))
    assert re.search(r'most recent call last\): File "[^"]*incident.py", line \d+, in mark_paid', shown)


def test_not_even_a_superuser_can_edit_or_delete_an_event(ids, admin_client):
    event = f"{EVENTS}{ids['event']}/"
    assert admin_client.post(event, {"status": "processed"}).status_code == 405
    assert admin_client.post(EVENTS, {"action": "delete_selected", "_selected_action": ids["event"]}).status_code == 405
    for url in (event + "delete/", event + "change/", EVENTS + "add/"):
        assert admin_client.post(url, {"post": "yes"}).status_code == 404


def test_the_index_lists_what_the_user_may_see(staff):
    [app] = staff(VIEW).get("/admin/").context["app_list"]
    assert [model["name"] for model in app["models"]] == ["Events", "Failures", "Overview", "Replays"]


@pytest.mark.parametrize("url", [OVERVIEW, EVENTS, FAILURES, REPLAYS, REPLAYS + "new/?until=0s"])
def test_a_list_reads_no_body_and_makes_no_more_queries_for_more_rows(ids, oncall, make_endpoint, url):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert oncall.get(url).status_code == 200
        return [query["sql"] for query in captured]

    few = queries()
    for number in range(3):
        ingest(make_endpoint(f"tenant-{number}", source="shop"), 2)
        replay(InboxEvent.objects.none())
    drain(raise_errors=False)
    many = queries()
    assert len(many) == len(few)
    assert not [sql for sql in many if '"body"' in sql or "DISTINCT" in sql]


def test_search_finds_each_kind_of_id_and_only_whole(endpoint, oncall):
    first, second = send("evt_1", data={"id": "in_1"}), send("evt_12", data={"id": "in_12"})
    InboxEvent.objects.filter(pk=second.pk).update(account="acct_1")
    assert listed(oncall, "?q=evt_1") == listed(oncall, "?q=in_1") == ["evt_1"]
    assert listed(oncall, f"?q={first.request_id}") == ["evt_1"]
    assert listed(oncall, "?q=acct_1") == ["evt_12"]
    assert listed(oncall, "?q=evt") == listed(oncall, "?q=evt_1&status=failed") == []


def test_search_tells_of_a_request_that_was_answered_but_became_no_event(endpoint, oncall, staff):
    send("evt_1")
    send("evt_1", total=2)
    assert "Same id, another body" in text_of(oncall.get(f"{EVENTS}?q={Rejection.objects.get().request_id}"))
    assert "Same id, another body" not in text_of(staff(VIEW).get(f"{EVENTS}?q=evt_1"))


@pytest.mark.parametrize("most_counted", [4, 100])
def test_paging_shows_each_event_once(endpoint, oncall, monkeypatch, most_counted):
    monkeypatch.setattr(events_admin, "PAGE_SIZE", 3)
    monkeypatch.setattr(events_admin, "MOST_COUNTED", most_counted)
    ingest(endpoint, 6)
    first = oncall.get(EVENTS)
    assert ("More than 4 events" if most_counted == 4 else "6 events") in text_of(first)
    assert listed(oncall) == ["evt_5", "evt_4", "evt_3"]
    older = f"?before={first.context['older']}"
    assert listed(oncall, older) == ["evt_2", "evt_1", "evt_0"]
    assert oncall.get(EVENTS + older).context["older"] is None


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("endpoint=shpo", "Did you mean 'shop'?"),
        ("status=lost", "There is no status 'lost'"),
        ("since=whenever", "whenever"),
        ("q=%00", "Null characters"),
        ("id=x", "whole number"),
        (f"replay={2**64}", "less than or equal"),
        ("ticked=1", "Tick at least one event."),
    ],
)
def test_a_bad_selection_names_its_cause_and_changes_nothing(ids, oncall, query, cause):
    assert cause in text_of(oncall.get(f"{EVENTS}?{query}"))
    for url in (f"{REPLAYS}new/?{query}", f"{EVENTS}erase/?{query}"):
        assert cause in text_of(oncall.post(url, follow=True))
    assert Replay.objects.count() == 1
    assert not InboxEvent.objects.exclude(cleared="").exists()


@pytest.mark.parametrize("rate", ["0", "-1", "nan", "inf", "fast"])
def test_a_bad_rate_starts_no_replay(ids, oncall, rate):
    assert oncall.post(f"{REPLAYS}new/?endpoint=shop", {"rate": rate}).context["form"].errors.keys() == {"rate"}
    assert Replay.objects.count() == 1


def test_what_does_not_exist_is_not_found(oncall):
    for url in (f"{EVENTS}1/", f"{EVENTS}{2**70}/", f"{EVENTS}{2**70}/body/", f"{REPLAYS}{2**70}/"):
        assert oncall.get(url).status_code == 404
    assert "No event is failing in that way" in text_of(oncall.get(f"{FAILURES}0123456789ab/", follow=True))


def test_a_replay_takes_more_than_its_preview_counts(endpoint, oncall, monkeypatch):
    monkeypatch.setattr(replays_admin, "MOST_COUNTED", 3)
    ingest(endpoint, 5)
    drain()
    assert "cover only the oldest 3" in text_of(oncall.get(f"{REPLAYS}new/?status=ignored"))
    oncall.post(form_action(oncall, f"{REPLAYS}new/?status=ignored"))
    assert Replay.objects.get().total == 5


def test_forcing_ten_and_then_the_rest_forces_each_once_even_if_sent_twice(endpoint, oncall):
    Shop().is_fixed = True
    ingest(endpoint, 3, "invoice.created")
    events = ingest(endpoint, 12)
    drain()
    trial = oncall.post(form_action(oncall, f"{REPLAYS}force/?endpoint=shop"), {**PAID, "trial": ""}, follow=True)
    drain()
    assert len(effects("paid")) == 22
    rest = form_action(oncall, f"{REPLAYS}force/?{trial.context['rest']}")
    for _ in range(2):
        oncall.post(rest, PAID)
        drain()
    assert sorted(effects("paid")) == sorted([event.event_id for event in events] * 2)
    assert len(effects("ledger")) == 15


def test_the_plain_replay_cannot_be_made_to_force(endpoint, staff):
    Shop().is_fixed = True
    ingest(endpoint, 1)
    drain()
    staff(VIEW, REPLAY).post(f"{REPLAYS}new/?endpoint=shop", {**PAID, "force": "1"})
    drain()
    assert Replay.objects.get().total == 1
    assert effects("paid") == ["evt_0"]


@pytest.mark.parametrize("query", ["object_id=in_1", "q=in_1"])
def test_erasing_takes_only_what_was_previewed_and_keeps_the_dedupe_key(endpoint, oncall, query):
    erased = send("evt_1", data={"id": "in_1"})
    send("evt_2", data={"id": "in_12"})
    confirm = form_action(oncall, f"{EVENTS}erase/?{query}")
    send("evt_3", data={"id": "in_1"})
    oncall.post(confirm)
    send("evt_1", data={"id": "in_1"})
    assert list(InboxEvent.objects.order_by("pk").values_list("cleared", flat=True)) == ["erased", "", ""]
    assert "in_1" not in text_of(oncall.get(AUDIT)) + text_of(oncall.get(f"{EVENTS}{erased.pk}/"))
    assert oncall.get(f"{EVENTS}{erased.pk}/body/").status_code == 404


def test_an_erasure_with_an_end_in_the_future_still_takes_only_what_was_previewed(endpoint, oncall):
    send("evt_1")
    confirm = form_action(oncall, f"{EVENTS}erase/?until=2100-01-01")
    send("evt_2")
    oncall.post(confirm)
    assert list(InboxEvent.objects.order_by("pk").values_list("cleared", flat=True)) == ["erased", ""]


@pytest.mark.parametrize("query", ["endpoint=shop", "q=in_1"])
def test_an_erasure_with_a_limit_is_refused_since_a_second_click_would_take_others(endpoint, oncall, query):
    send(data={"id": "in_1"}), send(data={"id": "in_1"})
    assert "A limit only shortens the list" in oncall.post(f"{EVENTS}erase/?{query}&limit=1", follow=True).text
    assert not InboxEvent.objects.exclude(cleared="").exists()


def test_an_empty_field_of_the_form_is_no_filter(endpoint, oncall):
    send(data={"id": "in_1"}), send(data={"id": "in_2"})
    oncall.post(f"{EVENTS}erase/?object_id=in_1&account=&type=&until=")
    assert list(InboxEvent.objects.order_by("pk").values_list("cleared", flat=True)) == ["erased", ""]


@pytest.mark.parametrize("query", ["", "account=", "as_of=2100-01-01", "before=99&last_replay=1"])
def test_erasing_or_replaying_everything_is_refused(ids, oncall, query):
    for url in (f"{EVENTS}erase/?{query}", f"{REPLAYS}new/?{query}", f"{REPLAYS}force/?{query}"):
        assert "needs a filter" in text_of(oncall.get(url, follow=True))
        assert "needs a filter" in text_of(oncall.post(url, PAID, follow=True))
    assert Replay.objects.count() == 1
    assert not InboxEvent.objects.exclude(cleared="").exists()


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("12345678901234567890123", '"value": 12345678901234567890123'),
        ("0.10000000000000000001", '"value": 0.10000000000000000001'),
        ("1e999", '"value": 1E+999'),
        (r'"é \u0000 \ud800 \u202e"', r'"value": "é \u0000 \ud800 \u202e"'),
        ("[" * 200 + "]" * 200, "[" * 200),
    ],
)
def test_a_payload_is_shown_faithfully(endpoint, oncall, value, shown):
    send_webhook("shop", f'{{"event_id": "evt_1", "value": {value}}}'.encode())
    assert shown in text_of(oncall.get(f"{EVENTS}{InboxEvent.objects.get().pk}/"))


def test_a_huge_payload_is_cut_short_and_can_be_downloaded(endpoint, oncall):
    body = json.dumps({"event_id": "evt_1", "rows": ["x" * 1000] * 20_000}).encode()
    send_webhook("shop", body)
    url = f"{EVENTS}{InboxEvent.objects.values_list('pk', flat=True).get()}/"
    page, download = oncall.get(url), oncall.get(url + "body/")
    assert len(page.content) < 200_000
    assert "Only the start" in text_of(page)
    assert download.content == body
    assert download["Content-Type"] == "application/octet-stream"
    assert download["Content-Disposition"].startswith("attachment")


def test_each_handlers_outcome_is_told_apart(endpoint, oncall):
    def raising(error):
        def run(event):
            raise error

        return run

    handler("shop", name="done")(lambda event: None)
    handler("shop", name="skipped", once_per=lambda event: "same")(lambda event: None)
    handler("shop", name="retrying")(raising(ValueError()))
    handler("shop", name="failed")(raising(PermanentError()))
    handler("shop", name="deferred")(raising(RetryLater(600)))
    handler("shop", name="paused")(lambda event: None)
    pausing.pause_handler("paused")
    event = ingest(endpoint, 2)[1]
    assert {outcome.state for outcome in handler_outcomes(event)} == {"waiting", "paused"}

    drain(raise_errors=False)
    outcomes = oncall.get(f"{EVENTS}{event.pk}/").context["outcomes"]
    assert [outcome.state for outcome in outcomes] == ["done", "skipped", "retrying", "failed", "deferred", "paused"]
    assert [outcome.handler for outcome in outcomes if outcome.next_retry] == ["retrying", "deferred"]
    assert [outcome.handler for outcome in outcomes if outcome.attempts] == ["retrying", "failed"]


def test_a_handler_that_came_after_the_event_is_shown_as_not_run(endpoint, oncall):
    [event] = ingest(endpoint, 1)
    drain()
    handler("shop", name="late")(lambda event: None)
    assert "late Not run" in text_of(oncall.get(f"{EVENTS}{event.pk}/"))
