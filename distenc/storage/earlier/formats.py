"""Upgrading the manifests of earlier formats. A parameter that one lacks gets its default when it is read."""

from __future__ import annotations

from typing import Any


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """A manifest of any known format, in the current one."""
    if manifest["format_version"] == 1:
        manifest = _from_format_1(manifest)
    if manifest["format_version"] == 2:
        manifest = _from_format_2(manifest)
    if manifest["format_version"] == 3:  # format 4 only adds to it
        manifest = manifest | {"format_version": 4}
    return manifest


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one target, one output and no weights, and so single values where format 2 has lists."""
    labels = dict(manifest["labels"])
    if "squares" in labels:
        labels["weight"] = labels["count"]
    return manifest | {
        "format_version": 2,
        "classes": [manifest["classes"]],
        "waiting": [],
        "labels": {field: [value] for field, value in labels.items()},
        "keys": [key | {"parent": None, "smoothing": [key["smoothing"]]} for key in manifest["keys"]],
    }


def _from_format_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """In format 2 the scheme told the kind of encoder, only rows moved the clock, and no squares were about zero."""
    encoder = {"ordered": "catboost", "folded": "target", "in-sample": "mean"}[manifest["scheme"]["name"]]
    unknown = [None] * len(manifest["labels"]["count"])
    return manifest | {"format_version": 3, "encoder": encoder, "closed_period": None, "squares_about_zero": unknown}
