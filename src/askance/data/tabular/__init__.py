"""Readers and writers of users' tables."""
