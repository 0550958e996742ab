"""The live project under django-cachalot. Without CACHE_URL, each process has a cache of its own."""

from tests.live.project.settings import *  # noqa: F403
from tests.live.project.settings import INSTALLED_APPS, env

INSTALLED_APPS = [*INSTALLED_APPS, "cachalot"]
CACHALOT_INVALIDATE_RAW = env.bool("INVALIDATE_RAW", default=True)
ROOT_URLCONF = "tests.live.cached.urls"
if "CACHE_URL" in env:
    CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": env.str("CACHE_URL")}}
