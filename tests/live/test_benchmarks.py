"""`make bench` at a tiny scale. Its figures mean nothing here."""

import re
import sys
from importlib.util import find_spec

import pytest

from benchmarks.checks import BenchmarkError, check_once_each
from benchmarks.measures import rate_of
from benchmarks.report import Row
from tests.servers import Process, require


def test_the_core_sections_check_every_event_and_print_their_tables():
    require("postgres"), require("redis-server")
    command = [sys.executable, "-m", "benchmarks", "receive", "process", "latency", "--rounds=1", "--scale=0.01"]
    with Process(command) as run:
        status, output = run.popen.wait(), run.log

    assert status == 0, output
    assert "fsync on, synchronous_commit on" in output
    assert len(re.findall(r"Checked [1-9][\d,]* events: none lost or doubled", output)) == 3
    judged = re.findall(r"^\| Inbox \| [\d,.]+ \|.* x Recipe \| (.*) \| (?:met|\*\*missed\*\*) \|$", output, re.M)
    assert judged == ["at least 1.8", "at least 2.1", "at least 3", "at least 3", "at most 1.5"]
    assert output.count("| Inbox, server-side binding |") == 2
    assert output.count("| Inbox, `@batch_handler` |") == 2
    assert ("| dj-stripe |" in output) == bool(find_spec("djstripe"))
    assert ("| procrastinate |" in output) == bool(find_spec("procrastinate"))


@pytest.mark.parametrize(
    ("found", "fault"), [("a", "1 missing, such as b"), ("abb", "1 repeated, such as b"), ("abc", "1 unexpected")]
)
def test_a_run_fails_unless_each_event_had_one_effect(found, fault):
    check_once_each("ab", "ba", "effects")
    with pytest.raises(BenchmarkError, match=fault):
        check_once_each("ab", found, "effects")


def test_a_ratio_is_the_median_of_each_rounds_ratio():
    row = Row("Inbox", [200, 900, 400], ("recipe", [100, 100, 300]), ("at least", 2.5))
    assert row.cells() == ["Inbox", "400", "200 to 900", "2.00 x recipe", "at least 2.5", "**missed**"]


def test_a_workers_first_batch_does_not_swell_the_rate():
    # Two workers each finish a batch of 10 every second.
    effects = [("id", worker, second) for second in range(3) for worker in "ab" for _ in range(10)]
    assert rate_of(effects) == 20
