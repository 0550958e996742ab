import os
from importlib import import_module

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "tests.live.project"

    def ready(self):
        import_module("tests.live.project.celery")
        import_module("tests.live.project.releases")
        if sabotage := os.environ.get("SABOTAGE"):
            getattr(import_module("tests.live.project.sabotage"), sabotage)()
