"""The pytest plugin behind the `postgres` marker and the fault run's options. It also fits reports to xdist."""

import signal

import pytest
from django.db import connection


def pytest_addoption(parser):
    group = parser.getgroup("the fault run")
    group.addoption("--events", type=int, default=1500, help="how many events it sends (default: %(default)s)")
    group.addoption("--faults", type=int, default=11, help="how many faults it causes (default: %(default)s)")
    group.addoption("--fault-seed", type=int, default=1, help="the seed of its choices (default: %(default)s)")


def pytest_configure():
    # Ended by SIGTERM's default action, a run would leave its servers behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("postgres") and connection.vendor != "postgresql":
        pytest.skip("runs on PostgreSQL only")


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable():
    # Tests send lone surrogates, which reach logs and failure messages. xdist ends the whole run when it meets one.
    return _encodable((yield))


def _encodable(value):
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _encodable(each) for key, each in value.items()}
    return type(value)(map(_encodable, value)) if type(value) in (list, tuple) else value
