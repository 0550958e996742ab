"""The live project under django-tenants, with the inbox as a shared app."""

from tests.live.project.settings import *  # noqa: F403
from tests.live.project.settings import DATABASES, INSTALLED_APPS, env

SHARED_APPS = INSTALLED_APPS = ["django_tenants", "tests.live.tenants", *INSTALLED_APPS]
TENANT_APPS = ["tests.live.project", *env.list("MORE_TENANT_APPS", default=[])]
TENANT_MODEL, TENANT_DOMAIN_MODEL = "tenants.Tenant", "tenants.Domain"
MIDDLEWARE = ["django_tenants.middleware.main.TenantMainMiddleware"]
DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
DATABASES["default"]["ENGINE"] = "django_tenants.postgresql_backend"
