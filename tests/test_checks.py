"""No test here may use the database, so pytest-django fails any check that touches it."""

import sqlite3
from types import ModuleType

import pytest
from django.core.checks import run_checks
from django.db import connections
from django.urls import path

from webhook_inbox import checks, handler, views
from webhook_inbox.conf import KEYS, Config

STRIPE = {"provider": "stripe", "secrets": ["whsec_" + "a" * 32]}


@pytest.fixture
def check(settings):
    def run(given=None, **entry):
        settings.WEBHOOK_INBOX = {"ENDPOINTS": {"stripe": STRIPE | entry}} if given is None else given
        return {each.id.removeprefix("webhook_inbox."): str(each) for each in run_checks(tags=["webhook_inbox"])}

    return run


def urlconf(*patterns):
    module = ModuleType("urls")
    module.urlpatterns = list(patterns)
    return module


def test_valid_settings_pass(check):
    assert check() == check({}) == check(vars(Config())) == {}
    assert check(secrets=STRIPE["secrets"][0], options={"tolerance": 60}, keep_payloads_days=30) == {}


def test_an_unknown_key_offers_the_nearest(check):
    assert "Did you mean 'MAX_ATTEMPTS'?" in check({"max_attempt": 3})["E001"]


@pytest.mark.parametrize("key", KEYS)
def test_every_key_has_its_type_checked(check, key):
    assert key in check({key: object()})["E002"]


@pytest.mark.parametrize(
    "given",
    [
        [],
        {"MAX_ATTEMPTS": "20"},
        {"MAX_ATTEMPTS": 0},
        {"LEASE_TIMEOUT": float("nan")},
        {"RETRY_DELAY": -1},
        {"USE_CELERY": "False"},
        {"TRUSTED_PROXIES": "10.0.0.0/8"},
        {"ENCRYPTION_KEYS": [""]},
        {"ENCRYPTION_KEYS": []},
        {"URL_FETCHER": "no.such.function"},
    ],
)
def test_a_value_that_cannot_work(check, given):
    assert list(check(given)) == ["E002"]


@pytest.mark.parametrize("dotted_path", ["no.such.Provider", "json.JSONDecoder"])
def test_a_provider_that_cannot_be_loaded(check, dotted_path):
    assert list(check({"PROVIDERS": {"own": dotted_path}})) == ["E003"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"provider": "strpe"}, "Did you mean 'stripe'?"),
        ({"secret": "x"}, "Did you mean 'secrets'?"),
        ({"options": {"tolerence": 5}}, "Did you mean 'tolerance'?"),
        ({"secrets": 5}, "a string or a list"),
        ({"source": "outbox"}, "reserved"),
        ({"allowed_ips": ["nowhere"]}, "allowed_ips"),
        ({"keep_keys_days": 1, "keep_payloads_days": 2}, "at least as long"),
    ],
)
def test_an_invalid_endpoint(check, entry, cause):
    assert cause in check(**entry)["E004"]


@pytest.mark.parametrize("key", ["provider", "source", "options", "queue", "rate_limit", "allowed_ips", "enabled"])
@pytest.mark.parametrize("value", [None, 5, ["x"], {"x": 1}])
def test_no_type_of_value_crashes_the_checks(check, key, value):
    assert set(check(**{key: value})) <= {"E004"}


def test_a_missing_extra(check, monkeypatch):
    monkeypatch.setattr("webhook_inbox.providers.registry.find_spec", lambda name: None)
    assert "django-webhook-inbox[braintree]" in check(provider="braintree")["E004"]


@pytest.mark.parametrize(
    "secrets", ["", None, [], [""], [None], "whsec_hunter2\n", "'whsec_hunter2'", "sk_live_hunter2"]
)
def test_a_blank_or_malformed_secret_is_an_error_that_does_not_quote_it(check, secrets):
    assert "hunter2" not in check(secrets=secrets)["E005"]
    assert check(secrets=secrets, enabled=False) == {}


def test_an_endpoint_without_secrets_may_get_them_in_the_admin(check):
    assert list(check({"ENDPOINTS": {"stripe": {"provider": "stripe"}}})) == ["W001"]


def test_urls_that_are_not_included(check, settings):
    settings.ROOT_URLCONF = urlconf()
    assert (list(check()), list(check({}))) == (["E006"], ["W002"])

    settings.ROOT_URLCONF = urlconf(path("billing/hook", views.receive, {"slug": "stripe"}))
    assert check() == check({}) == {}


def test_a_handler_whose_source_looks_mistyped(check):
    for source in ("tenants", "stripe", "outbox"):
        handler(source, name=source)(lambda event: None)
    assert check() == {}

    handler("strpie", name="typo")(lambda event: None)
    assert "Did you mean 'stripe'?" in check()["W003"]


def test_a_mistyped_name_of_the_setting(settings):
    del settings.WEBHOOK_INBOX
    settings.WEBHOOKS_INBOX = {}

    assert [each.id for each in checks.check_inbox()] == ["webhook_inbox.W004"]


@pytest.mark.parametrize(("vendor", "ids"), [("mysql", ["E007"]), ("sqlite", ["E008"]), ("postgresql", [])])
def test_an_unsupported_database(check, monkeypatch, vendor, ids):
    monkeypatch.setattr(connections["default"], "vendor", vendor)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    assert list(check()) == ids


@pytest.mark.parametrize(("vendor", "autocommit", "code"), [("mysql", True, "E007"), ("postgresql", False, "E009")])
def test_a_hint_to_move_the_inbox_says_what_that_costs(check, monkeypatch, vendor, autocommit, code):
    monkeypatch.setattr(connections["default"], "vendor", vendor)
    monkeypatch.setitem(connections["default"].settings_dict, "AUTOCOMMIT", autocommit)

    assert all(words in check()[code] for words in ('"once" covers only', "on_commit", "using="))


@pytest.mark.parametrize("name", ["webhook_inbox", "webhook_inbox.apps.WebhookInboxConfig"])
def test_django_tenants_may_have_the_inbox_only_as_a_shared_app(check, settings, name):
    settings.TENANT_MODEL, settings.SHARED_APPS, settings.TENANT_APPS = "shop.Tenant", [name], ["shop"]
    assert check() == {}

    settings.TENANT_APPS = ["shop", name]
    assert "TENANT_APPS" in check()["E010"]

    settings.HAS_MULTI_TYPE_TENANTS, settings.TENANT_TYPES = True, {"public": {"APPS": [name]}, "pro": {"APPS": []}}
    assert check() == {}

    settings.TENANT_TYPES["pro"]["APPS"].append(name)
    assert "TENANT_TYPES['pro']" in check()["E010"]
