"""What the pages list is what the code has."""

import ast
import inspect
import re
from pathlib import Path
from unittest.mock import Mock

import pytest

import webhook_inbox
from tests.manual.pages import blocks, names, read, rows
from tests.servers import ROOT
from webhook_inbox import signals
from webhook_inbox.conf import Config
from webhook_inbox.models import InboxEvent, Status, WebhookEndpoint
from webhook_inbox.models.declared import DECLARABLE_FIELDS
from webhook_inbox.processing.registry import registry


def listed(page, heading):
    return [name for row in rows(page, heading) for name in names(row[0])]


@pytest.mark.parametrize("row", rows("docs/guarantees.md"), ids=lambda row: row[0].strip("`"))
def test_each_test_that_holds_a_guarantee_exists(row):
    (file,), tests = names(row[0]), names(row[1])
    defined = {node.name for node in ast.walk(ast.parse(read(f"tests/{file}"))) if isinstance(node, ast.FunctionDef)}

    assert tests
    assert set(tests) <= defined


def test_every_setting_is_listed_with_its_default():
    documented = {
        key.strip("`"): ast.literal_eval(default.strip("`")) for key, default, _ in rows("docs/settings.md", "Settings")
    }

    assert documented == vars(Config())


def test_every_field_of_an_endpoint_is_listed_and_each_method_exists():
    documented = listed("docs/settings.md", "Endpoints")
    methods = [name for name in documented if "(" in name]

    assert set(documented) - set(methods) == {*DECLARABLE_FIELDS, "slug", "paused"}
    assert [name for name in methods if not hasattr(WebhookEndpoint, name.partition("(")[0])] == []


def test_each_attribute_of_an_event_exists():
    documented = listed("docs/settings.md", "Events")

    assert "payload" in documented
    assert [name for name in documented if not hasattr(InboxEvent, name)] == []


def test_every_status_option_and_signal_is_listed():
    parameters = inspect.signature(webhook_inbox.handler).parameters.values()

    assert listed("docs/index.md", "Statuses") == Status.values
    assert listed("docs/handlers.md", "Options") == [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
    assert sorted(listed("docs/handlers.md", "Signals")) == signals.__all__


def test_every_example_handler_can_be_registered():
    code = "\n".join(block.code for block in blocks("docs/handlers.md"))
    before = len(registry.handlers)

    exec(code, {"__name__": "manual", "OrderV1": Mock(), "OrderV2": Mock()})

    assert len(registry.handlers) - before == len(re.findall(r"^@", code, re.MULTILINE))


def test_each_path_of_the_layout_exists():
    package = Path(webhook_inbox.__file__).parent

    assert [path for path in listed("docs/architecture.md", "Layout") if not (package / path).exists()] == []


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", read("README.md"))}

    assert set(ROOT.glob("docs/*.md")) <= linked
    assert [path for path in linked if not path.exists()] == []
