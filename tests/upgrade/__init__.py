"""Upgrading a database that a release wrote."""
