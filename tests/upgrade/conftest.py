import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection, connections

RELEASE = Path(__file__).with_name("0.1.0")


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple]
    file: int | None  # On PostgreSQL. A rewrite gives a table a new one.


def read_table(name, columns=None):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(map(connection.ops.quote_name, columns)) if columns else '*'} FROM {name}")
        columns, rows, file = [column[0] for column in cursor.description], sorted(cursor.fetchall(), key=repr), None
        if connection.vendor == "postgresql":
            cursor.execute("SELECT pg_relation_filenode(%s::regclass)", [name])
            (file,) = cursor.fetchone()
    return Table(columns, rows, file)


def inbox_tables():
    return [name for name in connection.introspection.table_names() if name.startswith("webhook_inbox_")]


def read_schema():
    with connection.cursor() as cursor:
        return {
            table: (
                {column.name: column for column in connection.introspection.get_table_description(cursor, table)},
                # Names are left out, since SQLite's constraints are numbered by their place in the table.
                sorted(map(repr, connection.introspection.get_constraints(cursor, table).values())),
            )
            for table in inbox_tables()
        }


@contextmanager
def default_database(name):
    """Point `default` at another database. The usual connection stays open, as one in memory must."""
    usual = connections["default"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(usual.settings_dict, "NAME", name)
        connections["default"] = connections.create_connection("default")
        try:
            yield
        finally:
            connections["default"].close()
            connections["default"] = usual
            ContentType.objects.clear_cache()  # `migrate` has filled it with the other database's ids.


@contextmanager
def released_database(directory):
    dump = (RELEASE / f"{connection.vendor}.sql").read_text()
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(directory / "db.sqlite3")) as database:
            database.executescript(dump)
        with default_database(str(directory / "db.sqlite3")):
            yield
        return
    name = f"{connection.settings_dict['NAME']}_upgraded"
    with connection.cursor() as server:
        server.execute(f"DROP DATABASE IF EXISTS {name}")
        server.execute(f"CREATE DATABASE {name}")
    with default_database(name):
        connection.cursor().execute(dump)
        connection.close()  # The dump has emptied this session's search path.
        yield
    connection.cursor().execute(f"DROP DATABASE {name} WITH (FORCE)")


class Before(NamedTuple):
    tables: dict[str, Table]
    schema_of_a_new_database: dict


@pytest.fixture(scope="module")
def before(django_db_setup, django_db_blocker, tmp_path_factory):
    """Make the release's database the default one, migrate it, and return what was there before."""
    with django_db_blocker.unblock():
        schema = read_schema()
        with released_database(tmp_path_factory.mktemp("upgrade")):
            tables = {name: read_table(name) for name in inbox_tables()}
            call_command("migrate", run_syncdb=True, verbosity=0)
            yield Before(tables, schema)
