"""The time, the object and the stages of the events of developer tools and SaaS senders."""

import json

import pytest

from tests.providers.ordering import applied, assert_in_order, assert_unrelated
from tests.providers.sender import stored
from webhook_inbox.testing import send_webhook

EPOCH = 1790000000


def at(second):
    return f"2026-09-21T14:13:{20 + second}Z"


def in_repository(event_type, repository=1, /, **body):
    return event_type, {"repository": {"id": repository, "owner": {"login": "acme"}}, **body}


def keyed(event_type, key, second=None, **fields):
    """Return an event of GitHub or Gitea whose object has the id 7."""
    return in_repository(event_type, **{key: {"id": 7, "updated_at": second is not None and at(second), **fields}})


def comment(action, second, number, written=0):
    body = {"issue": {"id": 7, "updated_at": at(second)}, "comment": {"id": number, "updated_at": at(written)}}
    return in_repository(f"issue_comment.{action}", **body)


def alert(event_type, second, repository=1):
    return in_repository(event_type, repository, alert={"number": 7, "updated_at": at(second)})


def commit_status(state, second, context="tests"):
    return in_repository("status", id=f"{state}{second}", sha="ab", context=context, state=state, updated_at=at(second))


def deployment_status(state, second, **others):
    status = {"id": f"{state}{second}", "state": state, "updated_at": at(second)}
    deployment = {"id": 7, "updated_at": at(0)}
    return in_repository("deployment_status.created", deployment=deployment, deployment_status=status, **others)


def purchase(action, second):
    return f"marketplace_purchase.{action}", {
        "effective_date": at(second),
        "marketplace_purchase": {"account": {"id": 7}},
    }


def field_edit(field, second):
    item, changes = {"id": 7, "updated_at": at(second)}, {"field_value": {"field_node_id": field}}
    return in_repository("projects_v2_item.edited", projects_v2_item=item, changes=changes)


def push(second, ref="refs/heads/main"):
    return "push", {"ref": ref, "repository": {"id": 1, "pushed_at": EPOCH + second}}


def gitlab(kind, attributes=None, **body):
    return None, {"object_kind": kind, "project": {"id": 1}, "object_attributes": attributes or {}, **body}


def gitlab_job(status, **times):
    spelled = {f"build_{name}_at": f"2026-09-21 14:13:{20 + second} UTC" for name, second in times.items()}
    return gitlab("build", build_id=7, build_status=status, **spelled)


def pipeline(status, ended=None, **job):
    own = {"id": 7, "status": status, "created_at": at(0), "finished_at": ended and at(ended)}
    return gitlab("pipeline", own, builds=[{f"{name}_at": at(second) for name, second in job.items()}])


def bitbucket(event_type, second, state="OPEN"):
    pull_request = {"id": 7, "state": state, "updated_on": f"2026-09-21T14:13:{20 + second}.123456+00:00"}
    return event_type, {"pullrequest": pull_request, "repository": {"uuid": "{a}"}}


def responder(action, second, user="U1"):
    data = {"type": "incident_responder", "incident": {"id": "Q7"}, "user": {"id": user}}
    return f"incident.responder.{action}", {"event": {"occurred_at": at(second), "data": data}}


def group_member(action, second, group="group_1"):
    data = {"user": {"id": "user_7"}, "group": {"id": group}}
    return f"dsync.group.user_{action}", {"created_at": at(second), "data": data}


def alike(payload, *types):
    return [(event_type, payload) for event_type in types]


# Events of one object, each later than the one before it.
LIVES = [
    (
        "github",
        [keyed("workflow_run.in_progress", "workflow_run", 2), keyed("workflow_run.completed", "workflow_run", 9)],
    ),
    (
        "github",
        [keyed(f"workflow_run.{step}", "workflow_run", 0) for step in ("requested", "in_progress", "completed")],
    ),
    (
        "github",
        [keyed("workflow_run.completed", "workflow_run", 2), keyed("workflow_run.requested", "workflow_run", 9)],
    ),
    ("github", [keyed(f"workflow_job.{step}", "workflow_job") for step in ("queued", "in_progress", "completed")]),
    (
        "github",
        [
            keyed("workflow_job.queued", "workflow_job", created_at=at(1), started_at=at(1)),
            keyed("workflow_job.in_progress", "workflow_job", created_at=at(1), started_at=at(2)),
            keyed("workflow_job.completed", "workflow_job", started_at=at(2), completed_at=at(1)),
        ],
    ),
    (
        "github",
        [
            keyed("check_run.created", "check_run", started_at=at(0)),
            keyed("check_run.completed", "check_run", started_at=at(0), completed_at=at(0)),
            keyed("check_run.completed", "check_run", started_at=at(0), completed_at=at(5)),
        ],
    ),
    ("github", [keyed(f"check_suite.{step}", "check_suite", 0) for step in ("requested", "completed")]),
    ("github", [keyed(f"issues.{step}", "issue", 0) for step in ("opened", "labeled", "deleted")]),
    (
        "github",
        [keyed("issues.closed", "issue", 1, state="closed"), keyed("issues.reopened", "issue", 2, state="open")],
    ),
    ("github", [comment("deleted", 1, 1), keyed("issues.edited", "issue", 2)]),
    ("github", [comment("created", 1, 2, written=1), comment("deleted", 2, 1)]),
    ("github", [keyed(f"pull_request.{step}", "pull_request", 0) for step in ("opened", "synchronize")]),
    *(
        ("github", [keyed(f"{kind}.{step}", kind, second) for step in ("created", "edited", "deleted")])
        for kind in ("discussion", "label", "milestone", "project", "project_card", "projects_v2_item", "release")
        for second in (0, None)
    ),
    ("github", [keyed(f"team.{step}", "team") for step in ("created", "edited", "deleted")]),
    ("github", [keyed(f"installation.{step}", "installation", 0) for step in ("created", "suspend", "deleted")]),
    ("github", [keyed(f"repository.{step}", "repository", 0) for step in ("created", "renamed", "deleted")]),
    ("github", [keyed("repository.deleted", "repository", 0), keyed("repository.edited", "repository", 1)]),
    ("github", [alert("dependabot_alert.fixed", 1), alert("dependabot_alert.reintroduced", 2)]),
    ("github", [commit_status("pending", 0), commit_status("failure", 0), commit_status("pending", 1)]),
    ("github", [keyed("deployment.created", "deployment", 0), deployment_status("in_progress", 0)]),
    ("github", [deployment_status(state, 1) for state in ("queued", "in_progress", "success", "inactive")]),
    ("github", [deployment_status("in_progress", n, check_run={"id": 3, "started_at": at(0)}) for n in (1, 2)]),
    (
        "github",
        [
            deployment_status("success", 9, check_run={"id": 7, "started_at": at(0)}),
            keyed("check_run.completed", "check_run", started_at=at(0), completed_at=at(5)),
        ],
    ),
    ("github", [purchase("purchased", 1), purchase("cancelled", 2), purchase("purchased", 3)]),
    ("github", [field_edit("status", 1), field_edit("status", 2)]),
    ("github", [push(1), push(2)]),
    ("gitlab", [pipeline("pending", started=1), pipeline("running", started=1), pipeline("success", 1, started=1)]),
    ("gitea", [keyed(f"issues.{step}", "issue", 0) for step in ("opened", "edited", "deleted")]),
    ("gitea", [keyed("pull_request.edited", "pull_request", second) for second in (1, 2)]),
    ("gitea", [commit_status("pending", 0), commit_status("success", 1)]),
    (
        "gitlab",
        [
            gitlab("merge_request", {"id": 7, "updated_at": at(0), "action": action, "state": state})
            for action, state in (("open", "opened"), ("update", "opened"), ("merge", "merged"))
        ],
    ),
    (
        "gitlab",
        [
            gitlab_job("pending", created=0),
            gitlab_job("running", created=0, started=0),
            gitlab_job("failed", created=0, started=0, finished=0),
        ],
    ),
    (
        "gitlab",
        [
            pipeline("pending", created=0),
            pipeline("running", created=0, started=1),
            pipeline("failed", 3, created=0, started=1, finished=2),
            pipeline("running", 3, created=5),
        ],
    ),
    (
        "gitlab",
        [
            gitlab("deployment", deployment_id=7, status=status, status_changed_at=f"2026-09-21 16:13:2{second} +0200")
            for status, second in (("blocked", 0), ("running", 1), ("success", 1))
        ],
    ),
    ("gitlab", [gitlab("release", id=7, action=action) for action in ("create", "update", "delete")]),
    (
        "bitbucket",
        [
            bitbucket("pullrequest:created", 0),
            bitbucket("pullrequest:updated", 0),
            bitbucket("pullrequest:approved", 1),
            bitbucket("pullrequest:fulfilled", 1, "MERGED"),
        ],
    ),
    ("bitbucket", alike({"date": at(0), "pullRequest": {"id": 7}}, "pr:opened", "pr:comment:deleted", "pr:deleted")),
    ("bitbucket", [("repo:modified", {"date": at(second), "new": {"id": 7}}) for second in (1, 2)]),
    ("linear", alike({"createdAt": at(0), "data": {"id": "7"}}, "Issue.create", "Issue.update", "Issue.remove")),
    ("sentry", alike({"data": {"issue": {"id": "7"}}}, "issue.created", "issue.resolved")),
    ("sentry", alike({"data": {"metric_alert": {"id": "7"}}}, "metric_alert.critical", "metric_alert.resolved")),
    ("sentry", alike({"data": {"installation": {"uuid": "7"}}}, "installation.created", "installation.deleted")),
    (
        "sentry",
        alike({"data": {"comment_id": 7, "timestamp": at(0)}}, "comment.created", "comment.updated", "comment.deleted"),
    ),
    (
        "pagerduty",
        alike(
            {"event": {"occurred_at": at(0), "data": {"id": "Q7"}}},
            *("incident.triggered", "incident.acknowledged", "incident.resolved"),
        ),
    ),
    ("pagerduty", [responder("added", 0), responder("replied", 0), responder("replied", 1)]),
    (
        "jira",
        alike(
            {"timestamp": EPOCH * 1000, "issue": {"id": "7"}},
            *("jira:issue_created", "comment_deleted", "jira:issue_deleted"),
        ),
    ),
    ("jira", alike({"timestamp": EPOCH * 1000, "sprint": {"id": 7}}, "sprint_created", "sprint_started")),
    ("jira", alike({"timestamp": EPOCH * 1000, "user": {"accountId": "7"}}, "user_updated", "user_deleted")),
    ("notion", alike({"timestamp": at(0), "entity": {"id": "7"}}, "page.created", "page.moved", "page.deleted")),
    ("workos", alike({"created_at": at(0), "data": {"id": "7"}}, "user.created", "user.updated", "user.deleted")),
    ("workos", [group_member("added", 1), group_member("removed", 2)]),
    *(
        ("hubspot", alike({"occurredAt": EPOCH * 1000, "objectId": 7}, f"deal.{step}", "deal.deletion"))
        for step in ("creation", "propertyChange")
    ),
    (
        "zendesk",
        alike(
            {"time": at(0), "detail": {"id": "7"}},
            *(f"zen:event-type:user.{step}" for step in ("created", "identity_deleted", "deleted")),
        ),
    ),
    (
        "intercom",
        alike(
            {"created_at": EPOCH, "data": {"item": {"id": "7", "type": "contact"}}},
            *("contact.user.created", "contact.user.updated", "contact.deleted"),
        ),
    ),
    (
        "typeform",
        [
            ("form_response_partial", {"form_response": {"token": "7"}}),
            ("form_response", {"form_response": {"token": "7", "submitted_at": at(0)}}),
        ],
    ),
    (
        "calendly",
        alike(
            {"created_at": at(0), "payload": {"uri": "7"}},
            *("invitee.created", "invitee_no_show.deleted", "invitee.canceled"),
        ),
    ),
    (
        "docusign",
        alike(
            {"generatedDateTime": at(0), "data": {"envelopeId": "7"}},
            *("envelope-sent", "recipient-completed", "envelope-completed"),
        ),
    ),
    (
        "docusign",
        alike({"generatedDateTime": at(0), "data": {"templateId": "7"}}, "template-modified", "template-deleted"),
    ),
    (
        "vercel",
        alike(
            {"createdAt": EPOCH * 1000, "payload": {"deployment": {"id": "7"}}},
            *("deployment.created", "deployment.ready", "deployment.succeeded"),
        ),
    ),
    (
        "vercel",
        alike(
            {"createdAt": EPOCH * 1000, "payload": {"invoiceId": "7"}},
            *(f"marketplace.invoice.{step}" for step in ("created", "notpaid", "paid", "refunded")),
        ),
    ),
    *(
        (slug, alike({"timestamp": at(0), "data": {"id": "7"}}, "user.created", "user.updated", "user.deleted"))
        for slug in ("standard_webhooks", "svix", "clerk")
    ),
    (
        "clerk",
        [
            *(("user.updated", {"data": {"id": "7", "updated_at": EPOCH * 1000 + ms}}) for ms in (1, 2)),
            ("user.deleted", {"data": {"id": "7", "deleted": True}}),
        ],
    ),
    (
        "resend",
        alike(
            {"created_at": at(0), "data": {"email_id": "7"}},
            *(f"email.{step}" for step in ("sent", "delivery_delayed", "delivered", "opened", "clicked")),
        ),
    ),
    (
        "loops",
        alike({"eventTime": EPOCH, "email": {"id": "7"}}, "loop.email.sent", "email.delivered", "email.opened"),
    ),
    ("replicate", alike({"id": "7", "created_at": at(0)}, "starting", "processing", "canceled")),
    ("replicate", alike({"id": "7"}, "starting", "processing", "succeeded")),
]

REOPENING = {"closed": "closed", "reopened": "open", "labeled": "open"}
# Events of which neither outdates the other: of two objects, or steps that can come in either order.
UNRANKED = [
    ("github", [comment("created", 1, 1), comment("deleted", 1, 2)]),
    ("github", [comment("deleted", 1, 1), keyed("issues.edited", "issue", 1)]),
    ("github", [comment("created", 1, 1, written=2), keyed("issues.edited", "issue", 1)]),
    *(
        (slug, [keyed(f"issues.{step}", "issue", 1, state=state) for step, state in REOPENING.items()])
        for slug in ("github", "gitea")
    ),
    (
        "github",
        [
            keyed("workflow_run.in_progress", "workflow_run", 1),
            in_repository("deployment.created", deployment={"id": 3}, workflow_run={"id": 7, "updated_at": at(1)}),
        ],
    ),
    (
        "github",
        [
            keyed("check_run.completed", "check_run", completed_at=at(5)),
            deployment_status("success", 9, check_run={"id": 7, "status": "completed", "completed_at": at(5)}),
        ],
    ),
    ("github", [purchase("pending_change", 9), purchase("changed", 1)]),
    ("github", [field_edit("status", 1), field_edit("priority", 2)]),
    ("gitlab", [pipeline("success", 3), pipeline("running", 3)]),
    ("hubspot", alike({"occurredAt": EPOCH * 1000, "objectId": 7}, "deal.creation", "deal.propertyChange")),
    ("hubspot", [(None, json.dumps({"objectId": 7} | dated)) for dated in ({}, {"hs_lastmodifieddate": EPOCH})]),
    (
        "resend",
        [
            (f"email.{step}", {"created_at": at(0), "data": {"email_id": "7", "to": [f"{step}@example.com"]}})
            for step in ("bounced", "delivered")
        ],
    ),
    ("github", [keyed(f"check_suite.{step}", "check_suite", 1) for step in ("completed", "rerequested")]),
    ("github", [keyed(f"workflow_run.{step}", "workflow_run") for step in ("completed", "requested")]),
    ("github", [keyed("milestone.closed", "milestone", 1), keyed("project.closed", "project", 2)]),
    ("github", [alert("dependabot_alert.fixed", 1), alert("dependabot_alert.fixed", 2, repository=2)]),
    ("github", [alert("dependabot_alert.fixed", 1), alert("code_scanning_alert.fixed", 2)]),
    ("github", [commit_status("pending", 1), commit_status("success", 2, context="lint")]),
    ("github", [push(1), push(2, "refs/heads/next")]),
    ("github", [in_repository(name, ref="next", ref_type="branch") for name in ("create", "delete")]),
    ("github", [in_repository(f"star.{step}", sender={"id": 7}) for step in ("created", "deleted")]),
    ("github", [keyed("repository.edited", "repository", 1), keyed("watch.started", "repository", 2)]),
    (
        "github",
        [
            keyed("installation.suspend", "installation", 1),
            keyed("installation_repositories.added", "installation", 2),
        ],
    ),
    ("gitea", [keyed(f"release.{step}", "release") for step in ("published", "deleted")]),
    ("gitea", [keyed(f"workflow_job.{step}", "workflow_job") for step in ("queued", "completed")]),
    ("gitlab", [gitlab("wiki_page", {"slug": "home", "action": action}) for action in ("create", "delete")]),
    ("gitlab", [gitlab_job("success", created=0), gitlab("release", id=7, action="create")]),
    ("bitbucket", [bitbucket("pullrequest:comment_deleted", 1), bitbucket("pullrequest:updated", 1)]),
    ("sentry", alike({"data": {"issue": {"id": "7"}}}, "issue.resolved", "issue.unresolved")),
    ("pagerduty", [responder("replied", 1), responder("replied", 2, user="U2")]),
    ("workos", [group_member("added", 1), group_member("added", 2, group="group_2")]),
    (
        "jira",
        [(f"{kind}_updated", {"timestamp": EPOCH + n, kind: {"id": 7}}) for n, kind in enumerate(["sprint", "board"])],
    ),
    ("svix", alike({"data": {"id": "7"}}, "user.created", "user.deleted")),
]


@pytest.mark.parametrize(("slug", "events"), LIVES)
def test_no_step_overwrites_a_later_one(make_endpoint, slug, events):
    make_endpoint(slug, slug)

    assert_in_order(slug, *events)


@pytest.mark.parametrize(("slug", "events"), UNRANKED)
def test_neither_outdates_the_other(make_endpoint, slug, events):
    make_endpoint(slug, slug)

    assert_unrelated(slug, *events)


@pytest.mark.parametrize(
    ("slug", "event", "object_id", "scope"),
    [
        ("github", keyed("check_suite.completed", "check_suite"), "7", "check_suite.id"),
        ("github", keyed("commit_comment.created", "comment"), "7", "comment.id"),
        ("github", comment("created", 0, 1), "7", "issue.id"),
        ("github", in_repository("issues.labeled", label={"id": 1}, issue={"id": 7}), "7", "issue.id"),
        ("github", deployment_status("success", 0), "7", "deployment.id"),
        ("github", deployment_status("success", 0, check_run={"id": 3}), "3", "check_run.id"),
        ("github", alert("secret_scanning_alert.created", 0), "7", "secret_scanning_alert.1"),
        ("github", commit_status("success", 0), "ab", "status.1.tests"),
        ("github", ("membership.added", {"member": {"id": 7}, "team": {"id": 2}}), "7", "team_member.2"),
        ("github", in_repository("watch.started"), "", ""),
        ("github", ("organization.renamed", {"organization": {"id": 2}}), "", ""),
        ("gitea", push(0), "refs/heads/main", "push.1"),
        ("gitlab", gitlab("push", ref="refs/heads/main"), "refs/heads/main", "push"),
        ("linear", ("AgentSessionEvent.created", {"agentSession": {"id": "7"}}), "7", "agentSession.id"),
        ("linear", ("Issue.update", {"data": {"id": "7"}}), "7", ""),
        ("jira", ("worklog_updated", {"worklog": {"id": "7"}}), "7", "worklog.id"),
        ("jira", ("worklog_updated", {"worklog": {"id": "1"}, "issue": {"id": "7"}}), "7", ""),
        ("jira", ("option_voting_changed", {"user": {"accountId": "7"}}), "", ""),
        ("openai", ("realtime.call.incoming", {"data": {"call_id": "7"}}), "7", ""),
        ("vercel", ("integration-configuration.removed", {"payload": {"configuration": {"id": "7"}}}), "7", ""),
        ("vercel", ("marketplace.member.changed", {"payload": {"configuration": {"id": "7"}}}), "", ""),
    ],
)
def test_the_object_is_read(make_endpoint, slug, event, object_id, scope):
    make_endpoint(slug, slug)

    send_webhook(slug, event[1], event_type=event[0])

    assert [(event.object_id, event.object_scope) for event in stored()] == [(object_id, scope)]


@pytest.mark.parametrize(
    ("slug", "path", "events"),
    [
        ("github", "repository.id", [keyed("issues.edited", "issue", second) for second in (2, 1)]),
        ("gitea", "repository.id", [keyed("issues.edited", "issue", second) for second in (2, 1)]),
        ("bitbucket", "repository.uuid", [bitbucket("pullrequest:updated", second) for second in (2, 1)]),
    ],
)
def test_the_time_of_the_senders_object_does_not_order_the_users_own(make_endpoint, slug, path, events):
    make_endpoint(slug, slug, options={"object_id_path": path})

    assert applied(slug, events) == [0, 1]


@pytest.mark.parametrize("builds", [None, 1, "a", {"a": 1}, [None, 1, {"started_at": [1]}, {"started_at": "soon"}]])
def test_a_gitlab_pipeline_is_dated_whatever_its_jobs_look_like(make_endpoint, builds):
    make_endpoint("gitlab", "gitlab")

    send_webhook("gitlab", pipeline("failed", 3)[1] | {"builds": builds})

    assert stored()[0].occurred_at.timestamp() == EPOCH + 3
