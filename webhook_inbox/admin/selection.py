"""Events as a query string names them. The list, a replay and an erasure read it alike, and none loads the rows."""

from dataclasses import replace
from typing import Any, cast

from django import forms
from django.db.models import Max, QuerySet
from django.http import HttpRequest, QueryDict
from django.utils import timezone
from django.utils.http import urlencode
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from webhook_inbox.admin.common import can, require
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import InboxEvent, Replay
from webhook_inbox.operations.finding.filters import FILTERS, MAX_NUMBER, NOT_GIVEN, Filters, search
from webhook_inbox.operations.finding.times import parse_moment
from webhook_inbox.operations.health.failures import example_of_group
from webhook_inbox.text import did_you_mean

# With their placeholders. The rest are under "More filters".
_ALWAYS_SHOWN = {"endpoint": _("Slug"), "status": "", "type": "invoice.*", "since": "2h", "until": "2030-01-31"}


class IdField(forms.IntegerField):
    widget = forms.HiddenInput

    def __init__(self) -> None:
        super().__init__(required=False, min_value=0, max_value=MAX_NUMBER)


class IdsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[int]:
        return [IdField().clean(each) for each in value or () if each]


def _field(name: str, typed: str) -> forms.Field:
    entry = FILTERS[name]
    options: dict[str, Any] = {"label": entry.label, "help_text": entry.help, "required": False}
    if entry.is_number:
        return forms.IntegerField(min_value=1, max_value=MAX_NUMBER, **options)
    widget: forms.Widget = forms.TextInput({"placeholder": _ALWAYS_SHOWN.get(name, False)})
    if entry.choices:  # An address may hold what the list does not, such as two statuses.
        widget = forms.Select(choices=({"": "", typed: typed} | dict(entry.choices) | {"": _("Any")}).items())
    return forms.CharField(strip=False, widget=widget, **options)  # Or the link of the id " 1" would lead to "1".


class Selection(forms.Form):
    q = forms.CharField(label=_("Search"), required=False)
    q.widget.attrs["placeholder"] = _("Event id, object id, account or request id")
    id = IdsField(required=False)
    ticked = forms.BooleanField(required=False)  # With it, no ids means no events, and not all of them.
    # What a preview saw, so that confirming it neither takes in later events nor replays any a second time.
    as_of = forms.DateTimeField(required=False)
    last_replay = IdField()
    before = IdField()  # The page of the list.

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET, label_suffix="")
        self.fields |= {name: _field(name, request.GET.get(name, "")) for name in FILTERS}
        self.is_valid()
        self.filters = Filters(**{name: value for name, value in self.given().items() if name in FILTERS})
        require(request, *self.filters.needs)
        offered = [name for name, entry in FILTERS.items() if not entry.needs or can(request, entry.needs)]
        self.common_fields = [self[name] for name in offered if name in _ALWAYS_SHOWN]
        self.more_fields = [self[name] for name in offered if name not in _ALWAYS_SHOWN]
        self.uses_more_fields = any(field.data for field in self.more_fields)

    def clean(self) -> None:
        """Ignoring a mistyped filter, or all but the last of a repeated one, would change other events than meant."""
        for name, values in cast(QueryDict, self.data).lists():
            if name not in self.fields and not name.startswith("_"):  # The admin's own begin so, such as _popup.
                self.add_error(None, _("There is no filter %(name)r.") % {"name": name} + did_you_mean(name, FILTERS))
            elif len(values) > 1 and name != "id":
                self.add_error(None, _("The filter %(name)s can be given only once.") % {"name": name})
        if self.cleaned_data["ticked"] and self.cleaned_data.get("id") == []:
            self.add_error(None, _("Tick at least one event."))

    def given(self) -> dict[str, Any]:
        """A browser sends every field of the form, so here an empty one is a filter that is not given."""
        return {name: value for name, value in self.cleaned_data.items() if value or type(value) is int}

    def query(self, **changes: Any) -> str:
        query = self.given() | {"before": None} | changes
        return urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)

    def pinned_query(self) -> str:
        """Return the query of these events as they are now."""
        now = {"as_of": timezone.now(), **Replay.objects.aggregate(last_replay=Max("pk", default=0))}
        return self.query(**(now | self.given()))

    @property
    def is_everything(self) -> bool:
        return self.filters.is_empty and not {"q", "id"} & self.given().keys()

    def events(self) -> QuerySet[InboxEvent]:
        return self._as_previewed(self.filters.events(self._chosen(), newest_first=True))

    def _refuse_a_limit(self) -> None:
        """It passes over what is done already, so a second click would take events that no preview has shown."""
        if "limit" in self.given() and not self.errors:
            raise OperationError(_("A limit only shortens the list. Remove it, or tick the events that you mean."))

    def events_to_replay(self) -> QuerySet[InboxEvent]:
        self._refuse_a_limit()
        events = self._as_previewed(self.filters.events_to_replay(self._chosen()))
        last_replay = self.cleaned_data["last_replay"]
        return events if last_replay is None else events.exclude(replay__gt=last_replay)

    def events_to_erase(self) -> QuerySet[InboxEvent]:
        self._refuse_a_limit()
        return self._as_previewed(self.filters.events_to_erase(self._chosen()))

    def to_erase(self) -> QuerySet[InboxEvent] | Filters:
        """Prefer the filters, through which an erasure also finds the kept requests that became no event."""
        if self._chosen() is not None:
            return self.events_to_erase()
        self._refuse_a_limit()
        self.filters.check(for_erasure=True)  # Now, since the time of the preview must not count as a filter.
        ends = (self.filters.until, self.cleaned_data["as_of"] or NOT_GIVEN)
        until = min((parse_moment(end) for end in ends if end is not NOT_GIVEN), default=NOT_GIVEN)
        return replace(self.filters, until=until)

    def _chosen(self) -> QuerySet[InboxEvent] | None:
        """Return the events that a search or tick boxes name, or None if there are only filters."""
        for name, errors in self.errors.items():
            raise OperationError(f"{self[name].label}: {errors[0]}" if name in self.fields else errors[0])
        text, ids = self.cleaned_data["q"], self.cleaned_data["id"]
        if ids:
            return (search(text) if text else InboxEvent.objects).filter(pk__in=ids)
        return search(text) if text else None

    def _as_previewed(self, events: QuerySet[InboxEvent]) -> QuerySet[InboxEvent]:
        as_of = self.cleaned_data["as_of"]
        return events.filter(received_at__lt=as_of) if as_of else events

    def describe(self) -> str:
        """Quote nothing that an erasure may have to remove."""
        given = self.given()
        parts = [] if self.filters == Filters() else [self.filters.describe()]
        if "group" in given and (found := example_of_group(given["group"])):
            parts.append(gettext("%(error)s in %(handler)s") % {"error": found.error_type, "handler": found.handler})
        if "q" in given:
            parts.append(gettext("the results of a search"))
        if count := len(given.get("id", ())):
            parts.append(ngettext("%(count)d chosen event", "%(count)d chosen events", count) % {"count": count})
        return ", ".join(parts) or gettext("all events")
