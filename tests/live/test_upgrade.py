"""The processes of release 0.1.0, left running while `migrate` upgrades their database."""

import io
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from tests.live import sender
from tests.live.deployment import Deployment
from tests.live.rollout import Rollout, install, on, pids
from tests.servers import ROOT, Process, require

COMMIT = "343d208"
PROJECT = "tests/live/project"


@pytest.fixture(scope="module")
def old_code(tmp_path_factory):
    """A folder with the release and its own live project, to which the handlers of `releases.py` are added."""
    command = [require("git"), "archive", COMMIT, "webhook_inbox", "tests"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks the commit of release 0.1.0, {COMMIT}")
    folder = tmp_path_factory.mktemp("0.1.0")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    shutil.copy(ROOT / PROJECT / "releases.py", folder / PROJECT)
    with (folder / PROJECT / "webhooks.py").open("a") as webhooks:
        webhooks.write("import tests.live.project.releases\n")
    # Python, Gunicorn and Celery each put the working directory first on the path.
    (folder / "sitecustomize.py").write_text(f"import os\nos.chdir({str(folder)!r})\n")
    return folder


@contextmanager
def running_old_code(site, old_code):
    """Have the processes that start in this block run the release."""
    env = site.env
    site.env = env | {"PYTHONPATH": str(old_code)}
    yield
    site.env = env


@pytest.fixture
def site(postgres, old_code, tmp_path):
    with Deployment(tmp_path, postgres.create_database("site")) as site:
        # Connections are kept, and with them the statements that the release has prepared.
        site.env["DATABASE_URL"] += "?conn_max_age=600"
        site.configure(MAX_ATTEMPTS=10_000)
        with running_old_code(site, old_code):
            site.migrate()
        assert site.query("SELECT name FROM django_migrations WHERE app = 'webhook_inbox'") == [("0001_initial",)]
        yield site


def start_old_web(site, old_code):
    with running_old_code(site, old_code):
        site.start_web()


@pytest.mark.parametrize("has_receiver", [False, True], ids=["plain", "with_a_receiver"])
def test_the_old_web_server_keeps_receiving_during_and_after_the_migration(site, old_code, has_receiver):
    install(site, [on("refund", "dispute")])
    site.env["NOTE_ARRIVALS"] = "1" if has_receiver else ""
    start_old_web(site, old_code)
    sent = site.send_many("before", 40, "dispute")

    migrate = site.start(Process([sys.executable, "-m", "django", "migrate", "--run-syncdb"], site.env))
    while migrate.running:
        sent += site.send_many(f"during{len(sent)}-", 1, "dispute")
    assert migrate.wait() == 0
    sent += site.send_many("after", 40, "dispute")

    for event_id in (sent[0], sent[-1]):
        assert sender.post(site.web.port, sender.encode(event_id, "dispute")).status == 200
    assert site.query("SELECT DISTINCT format_version FROM webhook_inbox_message") == [(1,)]
    if has_receiver:
        assert [each for each in sent if len(site.stage.runs(f"{each}-received")) != 1] == []
    assert "Traceback" not in site.web.log
    site.start_worker()
    site.assert_handled_once(*sent)


@pytest.mark.parametrize(("kind", "is_atomic"), [("work", True), ("work", False), ("prefork", True)], indirect=["kind"])
def test_an_old_worker_that_is_left_running_finishes_nothing_after_the_migration(site, old_code, kind, is_atomic):
    # `linger` locks none of the inbox's tables, so `migrate` need not wait. If atomic, it has written its effect.
    install(site, [on("linger", "dispute", atomic=is_atomic), on("refund", "dispute"), on("record", "claim")])
    rollout = Rollout(site)
    start_old_web(site, old_code)
    site.send("retrying", "claim", acts={"record": "fail"})
    site.send("held", "dispute", acts={"linger": "hold"})
    disputes = ["held", *site.send_many("claimed", 3, "dispute")]
    with running_old_code(site, old_code):
        old = site.start_worker(kind)
    assert site.wait_for_run("held-linger") in pids(old)
    assert site.stage.runs("retrying-record")

    site.migrate()
    site.stage.release("held-linger")
    site.stage.release("retrying-record")
    disputes += site.send_many("after", 3, "dispute")

    # The first complaint may be about the held run. The second is about a later look for work.
    site.wait_until(lambda: site.effects() or old.log.count("will try again") >= 2, "the old worker to go on")
    assert site.effects() == []
    assert site.unfinished() == len(disputes) + 1

    new = site.start_worker()
    rollout.assert_processed(disputes, "refund", *["linger"] * is_atomic)
    rollout.assert_processed(["retrying"], "record")
    assert site.query("SELECT DISTINCT pid FROM project_effect") == [(new.pid,)]
    assert len(rollout.keys("held", "linger")) == len(rollout.keys("retrying", "record")) == 1
