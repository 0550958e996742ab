"""The host's REST_FRAMEWORK setting changes nothing but authentication and throttling."""

import subprocess
import sys

import pytest
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.response import Response
from rest_framework.views import APIView

from tests.servers import ROOT
from webhook_inbox.models import WebhookEndpoint, Worker


def envelope(error, context):
    return Response({"errors": [str(error)]})


class NoNegotiation(BaseContentNegotiation):
    """Raises NotImplementedError if it is used."""


def answers(api, event, rejection):
    lists = ("endpoints", "events", "replays", "handlers", "failure-groups", "rejections", "audit-records")
    routes = [
        *(f"{name}/" for name in lists),
        *(f"events/{event.pk}/", f"events/{event.pk}/attempts/", f"rejections/{rejection.pk}/"),
        *("endpoints/shop/secrets/", "events/?type=order.failed", "events/?format=json"),
        *("events/0/", "events/?status=lost", "events/?statsu=failed"),
    ]
    responses = {route: api.call("GET", route) for route in routes}
    responses["invalid"] = api.call("POST", "endpoints/", {"slug": "new", "provider": "strpie"})
    responses["no object"] = api.call("POST", "events/erase/", [])
    created, status = api.call("POST", "endpoints/", {"slug": "new", "provider": "generic"}), api.get("status/")
    WebhookEndpoint.objects.filter(slug="new").delete()
    return {
        **{name: (response.status_code, response.content) for name, response in responses.items()},
        "created": (created.status_code, created.get("Location")),
        "status": (status["workers"], status["failure_groups"], status["endpoints"][0]["last_event_at"]),
    }


@pytest.mark.parametrize(
    "setting",
    [
        {"DATETIME_FORMAT": None},
        {"DATETIME_FORMAT": "%d.%m.%Y", "DATETIME_INPUT_FORMATS": ["%d.%m.%Y"]},
        {"COERCE_BIGINT_TO_STRING": True, "COERCE_DECIMAL_TO_STRING": False},
        {"EXCEPTION_HANDLER": f"{__name__}.envelope", "NON_FIELD_ERRORS_KEY": "errors"},
        {"URL_FORMAT_OVERRIDE": "type", "FORMAT_SUFFIX_KWARG": "id"},
        {"URL_FIELD_NAME": "path"},
        {"DEFAULT_CONTENT_NEGOTIATION_CLASS": f"{__name__}.NoNegotiation"},
        {"UNICODE_JSON": False, "COMPACT_JSON": False, "STRICT_JSON": False, "UNAUTHENTICATED_USER": None},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_the_answers_are_the_same_under_any_setting(api, failed, rejection, settings, monkeypatch, setting):
    Worker.objects.create(name="worker", seen_at=failed.received_at)
    api.post("events/replay/", {"status": "processed"}, 202)
    expected = answers(api, failed, rejection)

    settings.REST_FRAMEWORK = settings.REST_FRAMEWORK | setting
    if "DEFAULT_CONTENT_NEGOTIATION_CLASS" in setting:  # The framework reads this one when it is imported.
        monkeypatch.setattr(APIView, "content_negotiation_class", NoNegotiation)

    assert answers(api, failed, rejection) == expected


def test_the_routes_load_in_a_host_that_has_turned_schemas_off():
    program = (
        "import django; from django.conf import settings; settings.REST_FRAMEWORK = {'DEFAULT_SCHEMA_CLASS': None}; "
        "django.setup(); from webhook_inbox.api.urls import app_name; print(app_name)"
    )

    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "webhook_inbox_api\n"
