"""What each of GitHub's events is about, when that last changed, and how far along it is."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook_inbox.providers import Body, Fixed, Header, Joined, Stages
from webhook_inbox.providers.fields import NOWHERE, Field, Slice, id_and_kind
from webhook_inbox.providers.lookups import ByKind, Latest, Template

EVENT_NAME = Header("X-GitHub-Event")
REPOSITORY = Body("repository.id")

# Objects that their key in the body gives away. A body may hold several, so the first decides, and since `once_per`
# keys hold the result, a new kind goes last. The object of a comment or a review is thus its issue or pull request.
ID_PATHS = (
    *("pull_request.id", "issue.id", "discussion.id", "check_run.id", "workflow_job.id", "workflow_run.id"),
    *("release.id", "check_suite.id", "deployment.id", "comment.id", "milestone.id", "label.id", "forkee.id"),
    *("project.id", "project_card.id", "project_column.id"),
    *("projects_v2.id", "projects_v2_item.id", "projects_v2_status_update.id"),
    *("rule.id", "repository_ruleset.id", "key.id", "merge_group.head_sha", "personal_access_token_request.id"),
    *("package.package_version.id", "registry_package.package_version.id"),
    *("repository_advisory.ghsa_id", "security_advisory.ghsa_id"),
    "sponsorship.node_id",
)
KEYED_ID, KEYED_SCOPE = id_and_kind(*ID_PATHS)
# A comment's own time would not do for its issue: an old comment keeps its old time when it is deleted.
KEYED_TIMES: dict[str, Field] = {
    **{path: Body(f"{path.rpartition('.')[0]}.updated_at") for path in ID_PATHS},
    "check_run.id": Latest("check_run.started_at", "check_run.completed_at"),
    "deployment.id": Body("deployment_status.updated_at") | Body("deployment.updated_at"),
    "workflow_job.id": Latest("workflow_job.created_at", "workflow_job.started_at", "workflow_job.completed_at"),
}


class Kind(NamedTuple):
    """An object that only the event's name gives away, as when its key is also in the bodies of other events."""

    name: str
    id: Field
    within: Field = NOWHERE  # The parent within which the id is unique.
    time: Field = NOWHERE


ALERTS = ("code_scanning_alert", "dependabot_alert", "secret_scanning_alert")
KINDS = {
    **{name: Kind(name, Body("alert.number"), REPOSITORY, Body("alert.updated_at")) for name in ALERTS},
    **dict.fromkeys(("create", "delete"), Kind("ref", Body("ref"), Joined(REPOSITORY, Body("ref_type")))),
    **dict.fromkeys(("repository", "public"), Kind("repository", REPOSITORY, time=Body("repository.updated_at"))),
    **dict.fromkeys(("team", "team_add"), Kind("team", Body("team.id"), REPOSITORY)),
    "installation": Kind("installation", Body("installation.id"), time=Body("installation.updated_at")),
    # A change that is only announced takes effect in the future, and says nothing of the plan until then.
    "marketplace_purchase": Kind(
        "marketplace_purchase",
        Body("marketplace_purchase.account.id"),
        Slice(Body("action"), "(pending_change)"),
        ByKind(Body("action"), {"pending_change*": NOWHERE}, Body("effective_date")),
    ),
    "member": Kind("collaborator", Body("member.id"), REPOSITORY),
    "membership": Kind("team_member", Body("member.id"), Body("team.id")),
    "meta": Kind("hook", Body("hook_id")),
    "org_block": Kind("blocked_user", Body("blocked_user.id"), Body("organization.id")),
    "organization": Kind("organization_member", Body("membership.user.id"), Body("organization.id")),
    "page_build": Kind("page_build", Body("id"), time=Body("build.updated_at")),
    "push": Kind("push", Body("ref"), REPOSITORY, Body("repository.pushed_at")),
    "repository_vulnerability_alert": Kind("vulnerability_alert", Body("alert.id"), REPOSITORY),
    "star": Kind("star", Body("sender.id"), REPOSITORY),
    # Each status has a new id. It replaces the one before it of the same commit and context.
    "status": Kind("status", Body("sha"), Joined(REPOSITORY, Body("context")), Body("updated_at")),
}


def named_object(kinds: Mapping[str, Kind], event_name: Field) -> tuple[Field, Field, Field]:
    """Return the id, the scope and the time of whichever of these kinds an event is about."""
    ids = ByKind(event_name, {name: kind.id for name, kind in kinds.items()})
    scopes = ByKind(event_name, {name: Joined(Fixed(kind.name), kind.within) for name, kind in kinds.items()})
    return (
        ids,
        ByKind(ids, {"": NOWHERE}, scopes),
        ByKind(event_name, {name: kind.time for name, kind in kinds.items()}),
    )


NAMED_ID, NAMED_SCOPE, NAMED_TIME = named_object(KINDS, EVENT_NAME)
OBJECT_ID = KEYED_ID | NAMED_ID
# The edit of a project item's field holds only that field's value.
OBJECT_SCOPE = Joined(KEYED_SCOPE, Body("changes.field_value.field_node_id")) | NAMED_SCOPE
CHANGED_AT: Field = ByKind(KEYED_SCOPE, KEYED_TIMES, NAMED_TIME)

# Events that are about the object itself, unlike those of an issue's comments.
CREATED_ONCE = (
    *ALERTS,
    *("branch_protection_rule", "check_run", "deploy_key", "discussion", "installation", "label"),
    *("milestone", "project", "project_card", "project_column", "projects_v2", "projects_v2_item"),
    *("projects_v2_status_update", "release", "repository_ruleset", "team"),
)
# These ids are never used again, not even by a job that is rerun, and some of the objects have no time.
LIFE = Stages(
    (
        *("issues.opened", "pull_request.opened", "workflow_job.queued", "workflow_job.waiting"),
        *(f"{name}.created" for name in CREATED_ONCE),
    ),
    ...,
    ("issues.deleted", "workflow_job.completed", *(f"{name}.deleted" for name in CREATED_ONCE)),
    without_times=True,
)
# These steps can come again, as when a workflow is rerun, so they only break ties. A request to run a finished check
# again still has that check's time, and must not rank before its end.
PROGRESS = Stages(
    ("repository.created", "check_suite.requested", "workflow_run.requested", "pending", "queued", "waiting"),
    ...,
    ("*.completed", "*.rerequested", "*.requested_action", "repository.deleted", "success", "failure", "error"),
    "inactive",
)
# The object of a deployment from Actions is its run, so the run's progress counts and not the deployment's.
DEPLOYMENT_STATE = ByKind(
    KEYED_SCOPE,
    {
        "check_run.id": Template("check_run.{check_run.status}"),
        "workflow_run.id": Template("workflow_run.{workflow_run.status}"),
        "deployment.id": Body("deployment_status.state") | Fixed("pending"),
    },
)
STATE = ByKind(EVENT_NAME, {"deployment*": DEPLOYMENT_STATE}, Body("state"))
