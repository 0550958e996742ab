"""list, show, replay, erase and prune."""

import json
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command

from tests.commands.helpers import webhooks
from tests.operations.helpers import backdate, fail_on, fresh
from tests.processing.helpers import apply, effects, send, status
from webhook_inbox import handler
from webhook_inbox.management.subcommands import listing
from webhook_inbox.models import AuditRecord, Replay
from webhook_inbox.testing import drain, send_webhook

pytestmark = pytest.mark.usefixtures("endpoint")


def listed(*options):
    return [event["event_id"] for event in webhooks("list", "--json", *options).json]


def test_list_shows_the_newest_and_says_when_there_are_more(monkeypatch):
    monkeypatch.setattr(listing, "DEFAULT_LIMIT", 2)
    monkeypatch.setattr(listing, "CHUNK", 2)
    assert (listed(), webhooks("list").out) == ([], "No event matches.\n")
    for name in "abcde":
        send(name)

    assert (listed(), listed("--limit", 3), listed("--all")) == (list("ed"), list("edc"), list("edcba"))
    assert "newest 2" in webhooks("list").err
    one = webhooks("list", "--event-id", "a")
    assert (one.out.splitlines()[1].split()[3:], one.err) == (["shop", "received", "order.paid", "a", "-"], "")


@pytest.mark.parametrize("command", ["list", "show", "replay", "erase"])
def test_every_command_refuses_a_mistaken_filter(command):
    event = send(customer="a")

    typo = webhooks(command, "--endpoint", "shpo")
    assert (typo.code, typo.err) == (2, "There is no endpoint 'shpo'. Did you mean 'shop'?")
    assert "empty" in webhooks(command, "--endpoint", "shop", "--value", "", typed="y\n").err
    assert "only once" in webhooks(command, "--value", "b", "--value", "a", typed="y\n").err
    assert fresh(event).payload


@pytest.mark.parametrize(
    "command", [["list"], ["show", "--limit=1"], ["list", "--json"], ["show", "--limit=1", "--json"]]
)
def test_a_senders_control_characters_do_not_reach_the_terminal(command):
    nasty = "\x1b[2J\x07\r\x9b\u202e\0\ud800"
    fail_on()
    send_webhook("shop", {"event_id": nasty, "event_type": f"a\nb{nasty}", "data": {"id": nasty, nasty: nasty}})
    drain(raise_errors=False)

    result = webhooks(*command)

    assert "[2J" in result.out
    assert result.out.replace("\n", "").isprintable()
    assert "\nb" not in result.out


def test_show_gives_handlers_errors_and_every_digit():
    fail_on()
    send_webhook("shop", '{"event_id": "evt", "amount": 0.10000000000000000001, "big": 9007199254740993}')
    drain(raise_errors=False)

    text = webhooks("show", "evt").out
    [data] = json.loads(webhooks("show", "--status", "failed", "--json").out, parse_float=Decimal)

    for part in ("failing: failed", "PermanentError: Cannot handle", "Traceback", "0.10000000000000000001"):
        assert part in text
    assert (data["payload"]["amount"], data["payload"]["big"]) == (Decimal("0.10000000000000000001"), 2**53 + 1)
    assert data["handlers"][0]["attempts"][0]["error_type"] == "PermanentError"
    assert webhooks("show", data["id"]).out == text
    assert (webhooks("show", "unknown").code, webhooks("show").code) == (1, 2)


def test_show_gives_a_payload_that_is_not_strict_json_as_text():
    body = '{"event_id": "evt", "amount": NaN}'
    send_webhook("shop", body)

    assert webhooks("show", "evt", "--json").json[0]["payload"] == body


@pytest.mark.parametrize(
    ("options", "typed", "code", "outcome"),
    [
        (["--dry-run"], "", 0, "ignored"),
        ([], "n\n", 1, "ignored"),
        ([], "", 2, "ignored"),
        ([], "y\n", 0, "retrying"),
        (["--no-input"], "", 0, "retrying"),
    ],
)
def test_a_replay_happens_only_when_confirmed(options, typed, code, outcome):
    event = send()
    drain()

    assert webhooks("replay", "--status", "ignored", *options, typed=typed).code == code
    assert status(event) == outcome


def test_only_a_forced_replay_repeats_a_handler():
    handler("shop", name="applies")(apply)
    send("a"), send("b")
    drain()
    assert "Name the handler" in webhooks("replay", "--endpoint=shop", "--force", "--no-input").err

    webhooks("replay", "--handler", "applies", "--no-input")
    drain()
    assert effects() == ["a", "b"]

    asked = webhooks("replay", "--handler", "applies", "--force", "--limit", 1, "--json", typed="y\n")
    drain()
    assert "Replay 1 event, and repeat the effects of applies?" in asked.err
    assert (asked.json["events"], effects()) == (1, ["a", "b", "a"])


def test_a_replay_says_what_it_leaves_out_and_keeps_no_value():
    send("erased", customer="cus_2"), send("kept", customer="cus_1")
    drain()
    webhooks("erase", "--value", "cus_2", "--no-input")

    assert "Leaving out 1 event: pruned or erased" in webhooks("replay", "--until=0s", "--dry-run").err
    webhooks("replay", "--value", "cus_1", "--rate", 5, "--no-input")
    assert Replay.objects.values_list("description", "rate", "total").get() == ("value (withheld)", 5, 1)


def test_erase_asks_first_and_leaves_a_receipt():
    event = send(customer="cus_1")
    assert webhooks("erase", "--no-input").code == 2
    assert "Would erase 1 event" in webhooks("erase", "--value", "cus_1", "--dry-run").out
    declined = webhooks("erase", "--value", "cus_1", typed="\n")
    assert (declined.code, "leaving 1 event unhandled" in declined.err, fresh(event).cleared) == (1, True, "")

    done = webhooks("erase", "--value", "cus_1", "--json", typed="yes\n").json

    assert (done["events"], fresh(event).cleared) == (1, "erased")
    assert "command line" in AuditRecord.objects.get(pk=done["receipt"]).actor
    assert webhooks("show", event.pk, "--json").json[0]["payload"] is None


def test_prune_reports_what_it_removed(make_endpoint):
    make_endpoint("brief", keep_payloads_days=1)
    backdate(send(slug="brief"), 2)
    drain()

    assert webhooks("prune", "--dry-run", "--json").json == {"dry_run": True, "pruned": {"payloads": 1}}
    assert webhooks("prune").out.split() == ["Pruned:", "payloads", "1"]
    assert webhooks("prune").out == "Nothing to prune.\n"


@pytest.mark.parametrize("blank", [None, "", " "])
@pytest.mark.parametrize("command", ["erase", "replay"])
def test_a_blank_filter_from_a_program_changes_nothing(command, blank):
    event = send()
    drain()

    with pytest.raises(CommandError, match="The filter account is given, but empty"):
        call_command("webhooks", command, "--no-input", endpoint="shop", account=blank)

    assert (fresh(event).cleared, Replay.objects.count()) == ("", 0)


def test_show_finds_an_event_by_a_duplicates_request_id_and_lists_it():
    request_id = send_webhook("shop", send("evt_1").payload)["X-Request-Id"]

    (shown,) = webhooks("show", request_id, "--json").json

    assert (shown["event_id"], shown["duplicates"]) == ("evt_1", 1)
    assert [each["request_id"] for each in shown["latest_duplicates"]] == [request_id]
    assert request_id in webhooks("show", "evt_1").out
