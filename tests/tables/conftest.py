import pytest
from django.contrib.auth.models import User
from drf_spectacular.generators import SchemaGenerator

from tests.api.conftest import Api, all_codenames


@pytest.fixture(autouse=True)
def _urls(settings):
    settings.ROOT_URLCONF = "tests.tables.urls"


@pytest.fixture
def api(db):
    """One user with every permission, whose client reaches both the admin and the API."""
    api = Api(*all_codenames())
    User.objects.update(is_staff=True)
    return api


@pytest.fixture(scope="package")
def schema():
    return SchemaGenerator(urlconf="tests.api.urls").get_schema(public=True)
