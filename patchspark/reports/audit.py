"""The report of an audit: each query with its regions outlined, beside their sources."""

from collections.abc import Mapping, Sequence
from typing import Any

from patchspark.core.audit.exhibits import Exhibit
from patchspark.core.audit.findings import Tables, box_around
from patchspark.core.audit.regions import OWN_IMAGE
from patchspark.options.audit import AuditOptions
from patchspark.reports.page import photo_uri, render


def audit_report(
    summary: Mapping[str, Any],
    options: AuditOptions,
    tables: Tables,
    findings: Sequence[Exhibit],
    common: Sequence[Exhibit],
) -> bytes:
    return render(
        "audit.html",
        summary=summary,
        options=options,
        findings=findings,
        common=common,
        own_image=OWN_IMAGE,
        source_of=tables.source,
        box_around=box_around,
        photo_uri=photo_uri,
    )
