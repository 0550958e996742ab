"""Events as a query string names them. The list, a replay and an erasure read it alike, and none loads the rows."""

from dataclasses import replace
from typing import Any

from django import forms
from django.db.models import Max, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.http import urlencode
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import InboxEvent, Replay, Status
from webhook_inbox.operations.finding.filters import Filters, search
from webhook_inbox.operations.health.failures import example_of_group

_FILTERS = ("endpoint", "status", "type", "source", "handler", "account", "object_id", "group", "since", "until")


class IdField(forms.IntegerField):
    widget = forms.HiddenInput

    def __init__(self) -> None:
        super().__init__(required=False, min_value=0, max_value=2**63 - 1)


class IdsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[int]:
        return [IdField().clean(each) for each in value or () if each]


def _text(label: Any, placeholder: Any = "") -> forms.CharField:
    return forms.CharField(label=label, required=False, widget=forms.TextInput({"placeholder": placeholder}))


class Selection(forms.Form):
    q = _text(_("Search"), _("Event id, object id, account or request id"))
    endpoint = _text(_("Endpoint"), _("Slug"))
    status = forms.ChoiceField(label=_("Status"), required=False, choices=[("", _("Any")), *Status.choices])
    type = _text(_("Type"), "invoice.*")
    since = _text(_("Since"), "2h")
    until = _text(_("Until"), "2030-01-31")
    source = _text(_("Source"))
    handler = _text(_("Handler"))
    account = _text(_("Account"))
    object_id = _text(_("Object id"))
    group = _text(_("Failure group"))
    replay = IdField()
    id = IdsField(required=False)
    ticked = forms.BooleanField(required=False)  # With it, no ids means no events, and not all of them.
    # What a preview saw, so that confirming it neither takes in later events nor replays any a second time.
    as_of = forms.DateTimeField(required=False)
    last_replay = IdField()

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET, label_suffix="")
        self.is_valid()
        self.filters = Filters(**{name: value for name, value in self.given().items() if name in _FILTERS})

    def given(self) -> dict[str, Any]:
        """A browser sends every field of the form, so here a blank one is a filter that is not given."""
        return {name: value for name, value in self.cleaned_data.items() if value or type(value) is int}

    def query(self, **changes: Any) -> str:
        return urlencode({name: value for name, value in (self.given() | changes).items() if value is not None}, True)

    def pinned_query(self) -> str:
        """Return the query of these events as they are now."""
        now = {"as_of": timezone.now(), **Replay.objects.aggregate(last_replay=Max("pk", default=0))}
        return self.query(**(now | self.given()))

    @property
    def is_everything(self) -> bool:
        return self.filters.is_empty and self._is_only_filters

    @property
    def _is_only_filters(self) -> bool:
        return not {"q", "id", "replay"} & self.given().keys()

    @property
    def usual_fields(self) -> list[forms.BoundField]:
        """The filters that are always offered, and any other that is in use."""
        usual = ("endpoint", "status", "type", "since", "until")
        return [self[name] for name in _FILTERS if name in usual or self.data.get(name)]

    def events(self) -> QuerySet[InboxEvent]:
        given = self.given()
        for name, errors in self.errors.items():
            raise OperationError(f"{self[name].label}: {errors[0]}")
        if "ticked" in given and "id" not in given:
            raise OperationError(gettext("Tick at least one event."))
        lookups = {"id": "pk__in", "replay": "replay", "as_of": "received_at__lt"}
        events = self.filters.events().filter(**{lookups[name]: given[name] for name in lookups if name in given})
        return events.filter(pk__in=search(given["q"]).values("pk")) if "q" in given else events

    def events_to_replay(self) -> QuerySet[InboxEvent]:
        events, last_replay = self.events(), self.cleaned_data["last_replay"]
        return events if last_replay is None else events.exclude(replay__gt=last_replay)

    def to_erase(self) -> QuerySet[InboxEvent] | Filters:
        """Prefer the filters, through which an erasure also finds the kept requests that became no event."""
        if not self._is_only_filters:
            return self.events()
        given = self.given()
        until = given.get("until") or given.get("as_of")
        return replace(self.filters, until=until) if until else self.filters

    def describe(self) -> str:
        """Quote nothing that an erasure may have to remove."""
        given = self.given()
        parts = [] if self.filters.is_empty else [self.filters.describe()]
        if "group" in given and (found := example_of_group(given["group"])):
            parts.append(gettext("%(error)s in %(handler)s") % {"error": found.error_type, "handler": found.handler})
        if "q" in given:
            parts.append(gettext("the results of a search"))
        if "replay" in given:
            parts.append(gettext("the events of replay #%(replay)d") % given)
        if count := len(given.get("id", ())):
            parts.append(ngettext("%(count)d chosen event", "%(count)d chosen events", count) % {"count": count})
        return ", ".join(parts) or gettext("all events")
