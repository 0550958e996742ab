from tests import urls
from tests.api import urls as api_urls

urlpatterns = [*urls.urlpatterns, api_urls.urlpatterns[0]]
