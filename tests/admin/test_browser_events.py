"""Two jobs of whoever is on call, in a real browser."""

from playwright.sync_api import expect

from tests.admin.incident import Shop, backdate, ingest, run_a_worker
from tests.processing.helpers import effects
from webhook_inbox.admin import replays
from webhook_inbox.models import AuditRecord, InboxEvent, Replay
from webhook_inbox.testing import drain, send_webhook


def click(page, name, role="link"):
    page.locator("#content").get_by_role(role, name=name, exact=True).click()
    page.wait_for_load_state()


def test_recovering_from_a_bad_deploy(page, screenshot, endpoint, monkeypatch):
    monkeypatch.setattr(replays, "REFRESH_SECONDS", 3600)  # SQLite in memory cannot serve a page during a drain.
    shop = Shop()
    backdate(ingest(endpoint, 5, "invoice.created"), hours=5)
    backdate(ingest(endpoint, 30, customer="cus_1"), hours=1)
    run_a_worker()

    page.goto("/admin/")
    click(page, "Overview")
    expect(page.locator("#failed")).to_contain_text("30")
    expect(page.locator("#workers")).to_contain_text("1")
    expect(page.locator(".inbox-chart title").last).to_contain_text("received: 30, failing: 30")
    screenshot("overview")

    click(page, "LookupError")
    expect(page.locator("pre")).to_contain_text("LookupError: No order for cus_1")
    click(page, "Pause the handler", "button")
    expect(page.get_by_text("was paused")).to_be_visible()
    screenshot("failure")

    shop.is_fixed = True
    click(page, "Resume the handler", "button")
    click(page, "Preview a replay")
    expect(page.locator("#replayable")).to_have_text("30")
    screenshot("replay-preview")
    click(page, "Try ten first", "button")
    expect(page.locator("#waiting")).to_have_text("10")
    assert page.reload().headers["refresh"] == "3600"
    drain()
    assert "refresh" not in page.reload().headers
    expect(page.locator("#succeeded")).to_have_text("10")

    click(page, "Replay the rest…")
    expect(page.locator("#replayable")).to_have_text("20")
    page.get_by_label("Events a second").fill("0.001")
    click(page, "Start the replay", "button")
    expect(page.locator("#waiting")).to_contain_text("20")
    drain(advance=4500)
    page.reload()
    expect(page.locator("#succeeded")).to_have_text("5")
    screenshot("replay")
    click(page, "Cancel the replay", "button")
    expect(page.locator("#cancelled")).to_have_text("15")

    page.locator("#nav-sidebar").get_by_role("link", name="Events").click()
    page.get_by_label("Status").select_option("failed")
    click(page, "Find", "button")
    expect(page.get_by_text("15 events")).to_be_visible()
    screenshot("events")
    click(page, "Replay all…")
    click(page, "Start the replay", "button")
    expect(page.locator("#waiting")).to_have_text("15")
    drain()

    assert sorted(effects("paid")) == sorted(f"evt_{number}" for number in range(5, 35))
    assert len(effects("ledger")) == 35
    assert list(Replay.objects.order_by("pk").values_list("actor", "total")) == [("oncall", n) for n in (10, 20, 15)]
    assert Replay.objects.latest("pk").description == "status failed"
    page.locator("#nav-sidebar").get_by_role("link", name="Audit records").click()
    expect(page.locator("#result_list")).to_contain_text("Cancelled a replay")
    screenshot("audit")


def test_finding_out_whether_an_event_was_processed(page, screenshot, endpoint):
    Shop(max_attempts=5)
    invoice = {"id": "in_42", "total": 12345678901234567890123, "note": "<img src=x onerror='throw 1'>"}
    for number, kind in enumerate(["invoice.created", "invoice.paid"]):
        payload = {"event_id": f"evt_{number}", "event_type": kind, "customer": "cus_1", "data": invoice}
        send_webhook("shop", payload, headers={"User-Agent": "Billing/1.0", "Authorization": "Bearer hunter2"})
    drain(raise_errors=False)
    event = InboxEvent.objects.with_event_id("evt_1").get()

    page.goto("/admin/webhook_inbox/overview/")
    page.get_by_role("textbox", name="Find an event").fill("in_42")
    click(page, "Find an event", "button")
    expect(page.locator("#events tbody tr")).to_have_count(2)
    page.get_by_label("Search").fill(f" {event.request_id} ")
    click(page, "Find", "button")
    expect(page.locator("#events tbody tr")).to_have_count(1)
    click(page, "evt_1")

    ledger, paid = page.locator(".inbox-outcome").all()
    expect(ledger).to_contain_text("Done")
    for text in ("Retrying", "Next attempt", "Attempt 1", "No order for cus_1"):
        expect(paid).to_contain_text(text)
    expect(page.locator("#payload")).to_contain_text('"total": 12345678901234567890123')
    expect(page.locator("#payload")).to_contain_text(invoice["note"])
    expect(page.locator("#content")).to_contain_text("Billing/1.0")
    assert "hunter2" not in page.content()
    screenshot("event")

    click(page, "invoice.created")
    expect(page.get_by_text("Processed: its handlers were done")).to_be_visible()

    click(page, "in_42")
    page.get_by_role("checkbox", name="evt_1").check()
    click(page, "Erase ticked…", "button")
    expect(page.get_by_text("1 of them is not fully handled")).to_be_visible()
    screenshot("erase")
    click(page, "Erase for good", "button")
    expect(page.get_by_text("1 event was erased.")).to_be_visible()
    assert list(InboxEvent.objects.order_by("pk").values_list("cleared", flat=True)) == ["", "erased"]
    assert AuditRecord.objects.get(action="erase").actor == "oncall"


def test_erasing_by_a_value_from_the_further_filters(page, screenshot, endpoint):
    ingest(endpoint, 2, customer="cus_1"), ingest(endpoint, 3, customer="cus_12")

    page.goto("/admin/webhook_inbox/inboxevent/")
    value = page.get_by_label("Value")
    expect(value).to_be_hidden()
    screenshot("filters-closed")
    page.get_by_text("More filters").click()
    value.fill("cus_1")
    click(page, "Find", "button")
    expect(page.locator("#events tbody tr")).to_have_count(2)
    expect(value).to_be_visible()
    screenshot("filters")
    click(page, "Erase all…")
    click(page, "Erase for good", "button")

    expect(page.get_by_text("2 events were erased.")).to_be_visible()
    assert list(InboxEvent.objects.order_by("pk").values_list("cleared", flat=True)) == ["erased"] * 2 + [""] * 3


def test_following_a_duplicates_request_id_to_its_event(page, screenshot, endpoint):
    request_ids = [send_webhook("shop", {"event_id": "evt_1"})["X-Request-Id"] for _ in range(13)]

    page.goto(f"/admin/webhook_inbox/inboxevent/?q={request_ids[-1]}")
    click(page, "evt_1")

    expect(page.locator("#duplicates")).to_contain_text("delivered 12 more times")
    expect(page.locator("#duplicates dd")).to_have_text(request_ids[:-11:-1])
    screenshot("duplicates")
