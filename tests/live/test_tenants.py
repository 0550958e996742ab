"""django-tenants, whose middleware gives each request the schema of its host name."""

import pytest

from tests.live.deployment import Deployment

ADD_TENANT = """
from tests.live.tenants.models import Domain, Tenant
Domain.objects.create(domain="127.0.0.1", tenant=Tenant.objects.create(schema_name="acme"))
"""


@pytest.fixture
def site(postgres, tmp_path):
    with Deployment(tmp_path, postgres.create_database("site")) as site:
        site.env["DJANGO_SETTINGS_MODULE"] = "tests.live.tenants.settings"
        yield site


def test_as_a_shared_app_it_stores_in_the_public_schema_and_handlers_write_to_a_tenants(site):
    site.migrate()
    site.manage("shell", "--command", ADD_TENANT)
    site.migrate()
    site.start_web()
    rents, payments = site.send_many("rent", 3, "rent", schema="acme"), site.send_many("payment", 3)

    site.manage("webhooks", "work", "--drain")

    site.assert_handled_once(*payments)
    assert site.statuses() == dict.fromkeys(rents + payments, "processed")
    assert site.query("SELECT event_id FROM acme.project_effect ORDER BY 1") == [(each,) for each in rents]
    assert site.query("SELECT DISTINCT schemaname FROM pg_tables WHERE tablename ~ '^webhook_inbox'") == [("public",)]


def test_as_a_tenant_app_no_worker_starts(site):
    site.env["MORE_TENANT_APPS"] = "webhook_inbox"

    with pytest.raises(RuntimeError, match=r"webhook_inbox\.E010"):
        site.manage("webhooks", "work", "--drain")
