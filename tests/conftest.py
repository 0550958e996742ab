import pytest

from webhook_inbox.models import WebhookEndpoint
from webhook_inbox.processing.registry import registry

SECRET = "a-secret-for-tests"


@pytest.fixture
def make_endpoint(db):
    """Return a function that makes an endpoint with a secret: SECRET for `generic`, a generated one for others."""

    def make(slug="shop", provider="generic", secret=None, **fields):
        endpoint = WebhookEndpoint.objects.create(slug=slug, provider=provider, **fields)
        endpoint.add_secret(secret or (SECRET if provider == "generic" else endpoint.get_provider().generate_secret()))
        return endpoint

    return make


@pytest.fixture
def endpoint(make_endpoint):
    return make_endpoint()


@pytest.fixture(autouse=True)
def _own_handlers():
    """Handlers that a test registers end with it."""
    before = dict(registry.handlers)
    yield
    registry.handlers = before
    registry.matching.cache_clear()
