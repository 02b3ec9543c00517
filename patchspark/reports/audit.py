"""The report of an audit: each query with its regions outlined, beside their sources."""

from collections.abc import Mapping, Sequence
from typing import Any

from patchspark.core.audit.exhibits import Exhibit
from patchspark.options.audit import AuditOptions
from patchspark.reports.page import photo_uri, render


def audit_report(
    summary: Mapping[str, Any], options: AuditOptions, exhibits: Sequence[Exhibit]
) -> bytes:
    return render(
        "audit.html", summary=summary, options=options, exhibits=exhibits, photo_uri=photo_uri
    )
