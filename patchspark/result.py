"""What every verb returns."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_HEIGHT = 640


@dataclass(frozen=True)
class Result:
    """A verb's account of its work. In a notebook it shows its report, or else its summary."""

    summary: dict[str, Any]
    """What `--json` prints."""
    settings: dict[str, Any] = field(default_factory=dict, kw_only=True, repr=False, compare=False)
    """The value of each option in the call that made it, given or not, by its keyword."""
    page: Callable[[], bytes] | None = field(default=None, kw_only=True, repr=False, compare=False)
    """Gives the report, as one HTML file."""

    def __getstate__(self) -> dict[str, Any]:
        """A page is drawn from live objects, so it stays behind when a result is pickled."""
        plain = {name: value for name, value in self.settings.items() if not callable(value)}
        return vars(self) | {"page": None, "settings": plain}

    def _repr_html_(self) -> str:
        if self.page is None:
            return f"<pre>{html.escape(json.dumps(self.summary, indent=2, default=str))}</pre>"
        # A frame keeps the report's styles off the notebook.
        return (
            f'<iframe sandbox style="width:100%;height:{_HEIGHT}px;border:0;resize:vertical"'
            f' srcdoc="{html.escape(self.page().decode())}"></iframe>'
        )
