"""What happens to the project before the upgrade. This runs under the release alone, through `record`."""

import base64
import json
import multiprocessing
import os
import time
from datetime import timedelta

from django.db import connection

from tests.providers.sender import VECTORS, Sender
from tests.upgrade.project import SETTINGS, TROUBLES, WRITTEN_AT, Handlers, post, slug_of, webhooks
from webhook_inbox.models import InboxEvent, Rejection, WebhookEndpoint
from webhook_inbox.operations import Filters, erase, rejections, replay, replaying, secrets, working
from webhook_inbox.operations.finding.lookup import find_endpoint
from webhook_inbox.testing import drain

DAY = 86400


class History:
    def __init__(self, clock):
        self.clock = clock
        self.handlers = Handlers(TROUBLES)
        self.senders = {}
        self.sent = {}  # Authentic requests by name, each with its time.
        self.unsent = {}

    def happen(self):
        self.clock.move_to(WRITTEN_AT - 3 * DAY)
        self.pruned_events()
        self.samples_of_every_sender()
        self.keys_that_come_from_content()
        self.secrets_and_notices()
        self.finished_events()
        self.rejected_requests()
        self.erased_events()
        time.sleep(2)  # A timer writes the counts of rejections.
        self.unfinished_events()

    def endpoint(self, slug, provider="generic", source="shop", secret=None, **fields):
        endpoint = WebhookEndpoint.objects.create(slug=slug, provider=provider, source=source, **fields)
        endpoint.add_secret(secret := secret or f"the-secret-of-{slug}", actor="ada")
        self.senders[slug] = Sender(endpoint, secret)
        return endpoint

    def signed(self, slug, payload, *, secret=None, query="", **labels):
        sender = self.senders[slug]
        request = sender.provider.compose(sender.url + query, payload, **labels)
        if isinstance(payload, str):
            request.headers.pop("x-webhook-id", None)  # Text goes without the id that was made up for it.
        request.arrived = time.time()
        request = sender.sign(request, secret)
        body = base64.b64encode(request.body).decode()
        return {"method": request.method, "url": request.url, "headers": request.headers, "body_b64": body}

    def deliver(self, name, request, expect=2):
        status = post(request).status_code
        assert status // 100 == expect, (name, status)
        self.sent[name] = {**request, "at": time.time(), "status": status}

    def event(self, event_id, event_type="order.paid", slug="shop", **payload):
        return self.signed(slug, {"event_id": event_id, "event_type": event_type, **payload})

    def send(self, event_id, *arguments, **payload):
        self.deliver(event_id, self.event(event_id, *arguments, **payload))
        return InboxEvent.objects.filter(event_id=event_id)

    def push(self, name, slug, delivery, title):
        payload = {"issue": {"id": 7, "title": title}, "organization": {"login": "acme"}}
        self.deliver(name, self.signed(slug, payload, event_id=delivery, event_type="issues.opened"))

    def pruned_events(self):
        self.endpoint("brief", keep_payloads_days=1)
        self.endpoint("brief-github", "github", "senders", keep_payloads_days=1, keep_keys_days=365)
        self.send("pruned", slug="brief")
        self.push("pruned, first of two namesakes", "brief-github", "delivery-1", "One")
        self.push("pruned, second of two namesakes", "brief-github", "delivery-1", "Two")
        drain()
        self.clock.move_to(WRITTEN_AT)
        webhooks("prune")

    def samples_of_every_sender(self):
        for provider, file in sorted(VECTORS.items()):
            case = next(case for case in file["cases"] if case["expect"]["events"])
            self.clock.move_to(case["now"])
            self.endpoint(slug_of(case), provider, "senders", case["secret"], options=case.get("options", {}))
            self.deliver(provider, {key: case[key] for key in ("method", "url", "headers", "body_b64")})
        self.clock.move_to(WRITTEN_AT)

    def keys_that_come_from_content(self):
        self.push("first of two namesakes", "github", "delivery-2", "One")
        self.push("second of two namesakes", "github", "delivery-2", "Two")
        recording = {"event": "recording.completed", "payload": {"object": {"uuid": "m1"}}, "download_token": "t1"}
        self.deliver("zoom, with a token", self.signed("zoom", recording))
        added = {"EventType": "onMessageAdded", "ConversationSid": "CH1", "MessageSid": "IM1", "RetryCount": "0"}
        self.deliver("twilio, with a counter", self.signed("twilio", added))
        text = {"id": "wamid.1", "from": "15555550100", "type": "text", "text": {"body": "Hello"}}
        self.deliver("whatsapp, a text", self.signed("meta", text))
        unsupported = {"id": "wamid.2", "from": "15555550100", "type": "unsupported", "errors": [{"code": 131060}]}
        self.deliver("whatsapp, a placeholder", self.signed("meta", unsupported))
        self.endpoint("by-body", options={"dedupe": "body"})
        self.deliver("keyed by its body", self.signed("by-body", '{"type":"order.paid", "total":1.50, "to":"Zoë"}'))
        self.endpoint("token", "token", "senders")
        self.deliver("token", self.signed("token", {"event_id": "by-token"}))

    def secrets_and_notices(self):
        shop = self.endpoint("shop", secret="the-revoked-secret", metadata={"tenant": 7})
        secrets.revoke(shop.secrets.get(), actor="ada")
        shop.add_secret("the-old-secret")
        shop.rotate_secret("the-new-secret", timedelta(days=1), actor="ada")
        self.senders["shop"].secret = "the-new-secret"
        self.senders["declared"] = Sender(find_endpoint("declared"), SETTINGS["ENDPOINTS"]["declared"]["secrets"][0])
        self.send("declared", slug="declared")
        for age in ("revoked", "old", "new"):
            self.unsent[f"{age} secret"] = self.signed("shop", {"event_id": age}, secret=f"the-{age}-secret")
        self.unsent["secret in settings"] = self.event("in-settings", slug="declared")
        self.endpoint("whatsapp", "meta", "senders", options={"verify_token": "a-sealed-option"})
        body = base64.b64encode(json.dumps({"verification_token": "secret_not_yet_added"}).encode()).decode()
        url, headers = self.senders["notion"].url, {"content-type": "application/json"}
        assert post({"method": "POST", "url": url, "headers": headers, "body_b64": body}).status_code == 200

    def finished_events(self):
        self.send("processed")
        self.deliver("keyed by a bare id and its type", self.signed("shop", {"id": "order-1", "type": "order.paid"}))
        self.send("ignored", "nobody.listens")
        self.endpoint("live", "stripe", "senders", "whsec_for_live_mode", options={"livemode": True})
        self.deliver("ignored by an option", self.signed("live", {"livemode": False}, event_id="evt_test"))
        self.send("granted", "invoice.paid", data={"id": "invoice-1"})
        self.send("skipped", "invoice.paid", data={"id": "invoice-1"})
        self.send("mirrored", "plan.changed", data={"id": "plan-1"}, occurred_at="2026-09-02T00:00:00Z")
        self.send("emitting", "parcel.packed")
        find_endpoint("shop").ingest({"event_type": "order.paid"}, event_id="ingested")
        self.deliver("ingested", self.signed("shop", {"event_type": "order.paid"}, event_id="ingested"))
        forced = self.send("forced")
        drain()
        replay(forced, handler="credit", force=True, actor="ada")
        drain()

    def rejected_requests(self):
        def refuse(name, request):
            self.deliver(name, request, expect=4)
            return Rejection.objects.latest("pk")

        refuse("kept", self.signed("shop", '{"type": "order.paid", "kept": true}'))
        refuse("kept and sealed", self.signed("shop", '{"type": "order.paid", "sealed": true}', query="?key=k"))
        rejections.accept(refuse("accepted", self.signed("shop", '{"type": "order.paid"}')), actor="ada")
        rejections.accept(refuse("accepted, though unreadable", self.signed("shop", "<order/>")), actor="ada")
        rejections.dismiss(refuse("dismissed", self.signed("shop", "[]")), actor="ada")
        refuse("kept, then erased", self.signed("shop", '{"customer": "forget-me"}'))
        self.deliver("conflicting", self.event("processed", total=2))
        self.deliver("conflicting, then accepted", self.event("ignored", "nobody.listens", total=2))
        rejections.accept(Rejection.objects.latest("pk"), actor="ada")
        assert post(self.signed("shop", {"event_id": "sampled"}, secret="a-wrong-secret")).status_code == 401
        rejections.start_capture(find_endpoint("brief"), actor="ada")
        assert post(self.signed("brief", {"event_id": "captured"}, secret="a-wrong-secret")).status_code == 401

    def erased_events(self):
        self.send("erased", "parcel.packed", customer="forget-me")
        self.push("erased, and keyed with its payload", "github", "delivery-3", "forget-me")
        drain()
        self.send("erased before it ran", customer="forget-me")
        erase(Filters(value="forget-me"), actor="ada")

    def unfinished_events(self):
        self.endpoint("ordered", ordered=True)
        self.endpoint("paused")
        webhooks("pause", "paused")
        webhooks("pause", "--handler=mail")
        self.send("retrying", trouble="error")
        self.send("deferred", trouble="later")
        self.send("failed", trouble="permanent")
        self.send("retrying after it emitted", "parcel.packed", trouble="error")
        self.send("held by a handler", "order.shipped")
        self.send("on a paused endpoint", slug="paused")
        self.send("first in line", slug="ordered", data={"id": "order-2"}, trouble="error")
        self.send("held by order", slug="ordered", data={"id": "order-2"})
        replayed, cancelled = self.send("under a replay", trouble="permanent"), self.send("replay cancelled")
        to_force, failing = self.send("about to be forced"), self.send("forced and failing", trouble="permanent")
        drain(raise_errors=False)
        self.handlers.troubles["permanent"] = RuntimeError
        replay(failing, handler="charge", force=True, actor="ada")
        working.make_worker(None, lambda: False).work()  # Unlike `drain`, it also checks in as a worker.

        self.send("abandoned", trouble="crash")
        self.crash_a_worker()
        replay(replayed, rate=1, actor="ada", description="After the fix")
        replay(to_force, handler="credit", force=True, actor="ada")
        replaying.cancel(replay(cancelled, actor="ada"), actor="ada")
        self.send("received")

    def crash_a_worker(self):
        self.handlers.troubles["crash"] = lambda: os._exit(1)
        connection.close()
        worker = multiprocessing.get_context("fork").Process(target=drain)
        worker.start()
        worker.join()
        # Leases go by the database's clock, which has not been set back.
        assert InboxEvent.objects.filter(status="processing").update(lease_expires=WRITTEN_AT) == 1
