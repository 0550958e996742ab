"""`make test`: the in-process tests on SQLite and on PostgreSQL, then the tests on real servers.

`--quick` leaves out the provider cases and the real servers. Other arguments go to pytest.
"""

import os
import signal
import subprocess
import sys

from tests.servers import ROOT, Postgres, find

NEEDED_FOR = {
    "postgres": "the in-process tests on PostgreSQL, and most tests on real servers",
    "redis-server": "the tests with Celery workers, and the fault run",
    "pgbouncer": "the tests behind PgBouncer",
    "nginx": "the tests behind nginx",
    "chromium": "the tests in a browser",
}
NO_TEST_SELECTED = 5
NO_LIVE, NO_PROVIDERS = "--ignore=tests/live", "--ignore=tests/providers"
QUICK = "--quick" in sys.argv
PYTEST_ARGUMENTS = [argument for argument in sys.argv[1:] if argument != "--quick"]
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
MAX_PROCESSES = 8


def passes(*arguments, database_url="sqlite://:memory:", processes=CORES):
    # With `auto` in place of a number, xdist stands back for `--pdb`.
    command = [sys.executable, "-m", "pytest", "--numprocesses=auto", "--dist=worksteal", *arguments, *PYTEST_ARGUMENTS]
    env = {"PYTEST_XDIST_AUTO_NUM_WORKERS": str(min(processes, MAX_PROCESSES)), **os.environ}
    env["DATABASE_URL"] = database_url
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # The tests start hundreds of processes, and each would compile anew.
    with subprocess.Popen(command, cwd=ROOT, env=env) as pytest:
        # Unlike subprocess.call, this does not kill pytest on Ctrl-C, when it has servers to stop.
        status = pytest.wait()
    # Arguments such as -k may leave one of the runs without a test.
    return status == 0 or (status == NO_TEST_SELECTED and bool(PYTEST_ARGUMENTS))


def main():
    missing = [program for program in NEEDED_FOR if not find(program)]
    if missing and os.environ.get("REQUIRE_SERVERS") == "1":
        sys.exit(f"REQUIRE_SERVERS is set, but these are not installed: {', '.join(missing)}.")

    # The provider cases run once: on PostgreSQL if it is there, since it refuses text and numbers that SQLite stores.
    providers = [NO_PROVIDERS] if QUICK else []
    if "postgres" in missing:
        results = {"in process, on SQLite": passes(NO_LIVE, *providers)}
    else:
        results = {"in process, on SQLite": passes(NO_LIVE, NO_PROVIDERS)}
        with Postgres(fsync="off") as postgres:
            results["in process, on PostgreSQL"] = passes(NO_LIVE, *providers, database_url=postgres.url("inbox"))
    if not QUICK:
        results["on real servers"] = passes("tests/live", processes=2 * CORES)  # They wait for half of their time.

    print()
    for run, passed in results.items():
        print(f"{'passed ' if passed else 'FAILED '} {run}")
    for program in missing:
        print(f"skipped {NEEDED_FOR[program]}: {program} is not installed")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
