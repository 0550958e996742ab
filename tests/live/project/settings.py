import json

import environ

env = environ.Env()

SECRET_KEY = "only-for-tests"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "tests.live.project.urls"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "webhook_inbox", "tests.live.project"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"

DATABASES = {"default": env.db("DATABASE_URL") | env.json("DATABASE_KEYS", default={})}
if "MAIN_DATABASE_URL" in env:
    DATABASES = {"default": env.db("MAIN_DATABASE_URL"), "inbox": env.db("DATABASE_URL")}
    DATABASE_ROUTERS = ["tests.live.project.routers.InboxRouter"]

CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", default=None)
WEBHOOK_INBOX = json.loads(env.str("WEBHOOK_INBOX"))

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
}

globals().update(env.json("MORE_SETTINGS", default={}))
