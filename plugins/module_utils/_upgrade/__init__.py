"""Upgrades of the drivers and of the operator."""
