"""Changing tables that webhooks keep arriving in."""

import sys
import time
from itertools import count
from typing import Any

from django.db import OperationalError, migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import Operation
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


class ReplaceIndex(Operation):
    """Build an index and then drop its predecessor. On PostgreSQL neither blocks a write, and both can be cut short."""

    def __init__(self, model_name: str, old_name: str, index: Any) -> None:
        self.model_name, self.old_name, self.index = model_name, old_name, index

    def describe(self) -> str:
        return f"Replace index {self.old_name} with {self.index.name}"

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        migrations.AddIndex(self.model_name, self.index).state_forwards(app_label, state)
        migrations.RemoveIndex(self.model_name, self.old_name).state_forwards(app_label, state)

    def database_forwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._replace(app_label, schema_editor, from_state, to_state, self.old_name, self.index.name)

    def database_backwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._replace(app_label, schema_editor, from_state, to_state, self.index.name, self.old_name)

    def _replace(
        self,
        app_label: str,
        editor: BaseDatabaseSchemaEditor,
        before: ProjectState,
        after: ProjectState,
        old: str,
        new: str,
    ) -> None:
        model = after.apps.get_model(app_label, self.model_name)
        if not self.allow_migrate_model(editor.connection.alias, model):
            return
        add: Any = migrations.AddIndex
        drop = "DROP INDEX IF EXISTS"
        if editor.connection.vendor == "postgresql":
            from django.contrib.postgres.operations import AddIndexConcurrently  # It needs psycopg.

            add, drop = AddIndexConcurrently, "DROP INDEX CONCURRENTLY IF EXISTS"
        editor.execute(f"{drop} {new}")  # A run that was interrupted may have left it, whole or invalid.
        index = next(each for each in model._meta.indexes if each.name == new)
        add(self.model_name, index).database_forwards(app_label, editor, before, after)
        editor.execute(f"{drop} {old}")
