"""Folder trees of films, shared out among workers on one machine or a cluster."""
