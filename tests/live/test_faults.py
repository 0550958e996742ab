"""The fault run, and the proof that it can fail. For a long one:

pytest tests/live/test_faults.py -k whatever_breaks --events 100000 --faults 100 --fault-seed 7
"""

from itertools import cycle, islice
from math import ceil

import pytest

from tests.live.deployment import Deployment
from tests.live.fault_run import (
    FAULTS,
    FaultRun,
    deploy,
    freeze_a_running_handler_past_its_lease,
    kill_a_running_handler,
)
from tests.servers import Postgres


@pytest.fixture
def postgres():
    """A cluster with PostgreSQL's own defaults, fsync included."""
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def site(postgres, tmp_path):
    with Deployment(tmp_path, postgres.create_database("site")) as site:
        site.migrate()
        # Connections are kept, as on a busy site, so that a crash also leaves broken ones behind.
        site.env["DATABASE_URL"] += "?conn_max_age=600"
        yield site


def test_each_acknowledged_event_has_one_effect_per_handler_whatever_breaks(
    site, postgres, redis, pytestconfig, capsys
):
    options = pytestconfig.option
    run = FaultRun(site, postgres, redis, options.fault_seed)
    deploys = ceil(options.faults / len(FAULTS))

    run.run(options.events, [*islice(cycle(FAULTS), options.faults), *[deploy] * deploys])

    with capsys.disabled():
        print(f"\nSeed {options.fault_seed}, {options.faults} faults, {deploys} deploys: {run.summary()}")
    assert run.violations() == {}


@pytest.mark.parametrize(
    ("sabotage", "fault"),
    [
        ("remove_claim_guard", freeze_a_running_handler_past_its_lease),
        ("remove_shared_transaction", kill_a_running_handler),
    ],
)
def test_the_fault_run_finds_doubled_effects_in_a_sabotaged_engine(site, postgres, redis, sabotage, fault):
    site.env["SABOTAGE"] = sabotage
    run = FaultRun(site, postgres, redis, seed=0)

    run.run(50, [fault])

    assert "doubled effects" in run.violations()
