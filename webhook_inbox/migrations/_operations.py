"""Changing tables that webhooks keep arriving in."""

import sys
import time
from itertools import count
from typing import Any

from django.db import OperationalError, migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import ProjectState

_COULD_NOT_LOCK = ("55P03", "40P01")  # A timeout, and a deadlock.
_FIRST_WAIT_MS, _LONGEST_WAIT_MS = 200, 2000
_TRIES_BEFORE_TELLING = 10


def lock_tables(*tables: str) -> migrations.RunPython:
    """Lock the tables for this migration, at a moment when they are free.

    While an ALTER TABLE waits for a slow handler's transaction, every INSERT waits behind it. This gives up its place
    after a moment, and asks again for a little longer, since on a busy site the tables are never idle.
    """

    def lock(apps: Any, schema_editor: BaseDatabaseSchemaEditor) -> None:
        connection = schema_editor.connection
        for tries in count(1) if connection.vendor == "postgresql" else ():
            try:
                with transaction.atomic(using=connection.alias), connection.cursor() as cursor:
                    cursor.execute(f"SET LOCAL lock_timeout = {min(_FIRST_WAIT_MS * tries, _LONGEST_WAIT_MS)}")
                    cursor.execute(f"LOCK TABLE {', '.join(tables)}")
                return
            except OperationalError as error:
                if not any(getattr(error.__cause__, name, None) in _COULD_NOT_LOCK for name in ("sqlstate", "pgcode")):
                    raise
            if tries == _TRIES_BEFORE_TELLING:
                sys.stderr.write(f"\nLong transactions are using {tables[-1]}. Stop the workers to let this go on.\n")
            time.sleep(1)

    return migrations.RunPython(lock, migrations.RunPython.noop)


class AddIndexOnline(migrations.AddIndex):
    """Build an index. On PostgreSQL that blocks no write, and can be cut short."""

    def database_forwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        model = to_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(schema_editor.connection.alias, model):
            _drop_index(
                schema_editor, self.index.name
            )  # A run that was interrupted may have left it, whole or invalid.
            online = {"concurrently": True} if schema_editor.connection.vendor == "postgresql" else {}
            schema_editor.add_index(model, self.index, **online)

    def database_backwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        if self.allow_migrate_model(
            schema_editor.connection.alias, to_state.apps.get_model(app_label, self.model_name)
        ):
            _drop_index(schema_editor, self.index.name)


class RemoveIndexOnline(migrations.RemoveIndex):
    """Drop an index without blocking a write."""

    def database_forwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._opposite(app_label, from_state).database_backwards(app_label, schema_editor, from_state, to_state)

    def database_backwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._opposite(app_label, to_state).database_forwards(app_label, schema_editor, from_state, to_state)

    def _opposite(self, app_label: str, state: ProjectState) -> AddIndexOnline:
        return AddIndexOnline(self.model_name, state.models[app_label, self.model_name].get_index_by_name(self.name))


def _drop_index(editor: BaseDatabaseSchemaEditor, name: str) -> None:
    editor.execute(f"DROP INDEX {'CONCURRENTLY' if editor.connection.vendor == 'postgresql' else ''} IF EXISTS {name}")


class AddUncheckedConstraint(migrations.AddConstraint):
    """Add a check. On PostgreSQL it holds for new writes at once, and `validate_constraint` reads the old rows."""

    def database_forwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        add: Any = migrations.AddConstraint
        if schema_editor.connection.vendor == "postgresql":
            from django.contrib.postgres.operations import AddConstraintNotValid  # It needs psycopg.

            add = AddConstraintNotValid
        add(self.model_name, self.constraint).database_forwards(app_label, schema_editor, from_state, to_state)


def validate_constraint(table: str, name: str) -> migrations.RunPython:
    """Check the old rows, which on PostgreSQL blocks no write."""

    def validate(apps: Any, schema_editor: BaseDatabaseSchemaEditor) -> None:
        if schema_editor.connection.vendor == "postgresql":
            schema_editor.execute(f"ALTER TABLE {table} VALIDATE CONSTRAINT {name}")

    return migrations.RunPython(validate, migrations.RunPython.noop)
