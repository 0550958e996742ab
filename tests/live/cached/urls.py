from django.http import JsonResponse
from django.urls import include, path

from tests.live.project.models import Effect
from webhook_inbox.models import InboxEvent


def rows(request):
    """What the host's ORM sees."""
    statuses, effects = InboxEvent.objects.values_list("event_id", "status"), Effect.objects.values_list("event_id")
    return JsonResponse({"statuses": dict(statuses), "effects": sorted(event_id for (event_id,) in effects)})


urlpatterns = [path("rows/", rows), path("webhooks/", include("webhook_inbox.urls"))]
