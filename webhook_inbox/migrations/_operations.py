"""Changing tables that webhooks keep arriving in."""

import time
from typing import Any

from django.db import OperationalError, migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState

_LOCK_NOT_AVAILABLE = "55P03"


def lock_tables(*tables: str) -> migrations.RunPython:
    """Lock the tables for this migration, at a moment when they are free.

    While an ALTER TABLE waits for a slow handler's transaction, every INSERT waits behind it. This gives up its place
    after a moment, and asks again.
    """

    def lock(apps: Any, schema_editor: BaseDatabaseSchemaEditor) -> None:
        connection = schema_editor.connection
        while connection.vendor == "postgresql":
            try:
                with transaction.atomic(using=connection.alias), connection.cursor() as cursor:
                    cursor.execute("SET LOCAL lock_timeout = '200ms'")
                    cursor.execute(f"LOCK TABLE {', '.join(tables)}")
                return
            except OperationalError as error:
                if _LOCK_NOT_AVAILABLE not in (getattr(error.__cause__, name, None) for name in ("sqlstate", "pgcode")):
                    raise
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
        add, remove = _index_operations(schema_editor)
        if schema_editor.connection.vendor == "postgresql":
            # A build that was interrupted leaves an invalid index of this name.
            remove(self.model_name, self.index.name).database_forwards(app_label, schema_editor, to_state, from_state)
        add(self.model_name, self.index).database_forwards(app_label, schema_editor, from_state, to_state)
        remove(self.model_name, self.old_name).database_forwards(app_label, schema_editor, from_state, to_state)

    def database_backwards(
        self, app_label: str, schema_editor: BaseDatabaseSchemaEditor, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        add, remove = _index_operations(schema_editor)
        remove(self.model_name, self.old_name).database_backwards(app_label, schema_editor, from_state, to_state)
        add(self.model_name, self.index).database_backwards(app_label, schema_editor, from_state, to_state)


def _index_operations(schema_editor: BaseDatabaseSchemaEditor) -> tuple[Any, Any]:
    if schema_editor.connection.vendor != "postgresql":
        return migrations.AddIndex, migrations.RemoveIndex
    from django.contrib.postgres import operations  # It needs psycopg.

    return operations.AddIndexConcurrently, operations.RemoveIndexConcurrently
