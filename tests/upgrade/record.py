"""Have a release write the databases that the upgrade test opens. It needs git and PostgreSQL.

    python -m tests.upgrade.record 343d208 0.1.0

The folder that is named for the release gets:

    sqlite.sql, postgresql.sql   the dumps
    requests.json                the requests that led to them, and a few signed ones that were never sent
    outcomes.json                how the release itself went on from each dump: its runs, and the final statuses
    inserts.sql                  the release's statements for new events and rejections, on PostgreSQL

What a release wrote never changes, so a failing upgrade test is no reason to record again.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers import ROOT, Postgres

HERE = Path(__file__).parent


def main(commit, release):
    folder = HERE / release
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with TemporaryDirectory() as checkout, Postgres(fsync="off") as postgres:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        shutil.copytree(HERE, Path(checkout, "tests", "upgrade"), dirs_exist_ok=True)
        for url in (f"sqlite:///{checkout}/db.sqlite3", postgres.create_database("inbox")):
            env = {**os.environ, "DJANGO_SETTINGS_MODULE": "tests.settings", "DATABASE_URL": url}
            # From that folder, `webhook_inbox` is the release's.
            command = "import django; django.setup(); from tests.upgrade.dump import main; main()"
            subprocess.run([sys.executable, "-c", command, folder], cwd=checkout, env=env, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
