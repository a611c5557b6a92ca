"""Reads a manual, today's or a release's, and tries what it shows against today's build."""
