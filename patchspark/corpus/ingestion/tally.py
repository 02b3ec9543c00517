"""The account of one ingest."""

from collections import Counter
from dataclasses import dataclass, field

COUNTS = (
    *("added", "duplicates", "failed", "ignored", "filtered", "removed"),
    *("changed", "unchanged", "amended"),
)
_EXAMPLES = 20
_REPEATS_WORTH_REPORTING = 3


@dataclass
class IngestTally:
    counts: Counter[str] = field(default_factory=Counter)
    """`COUNTS`; and `new` and `new_failures`, which leave out what had failed before."""
    failures: list[tuple[str, str]] = field(default_factory=list)
    """Name and reason."""
    changed: list[str] = field(default_factory=list)
    """The first few names that now hold other bytes."""
    copies: Counter[str] = field(default_factory=Counter)
    """For each image id, the number of further URLs that gave it."""
    copy_names: dict[str, str] = field(default_factory=dict)

    def note_changed(self, name: str) -> None:
        self.counts["changed"] += 1
        if len(self.changed) < _EXAMPLES:
            self.changed.append(name)

    def note_copy(self, image_id: str, url: str) -> None:
        self.copies[image_id] += 1
        self.copy_names.setdefault(image_id, url)

    def repeats(self) -> list[dict]:
        """The images that many URLs gave, as a host's "photo not found" picture is given."""
        return [
            {"image_id": image_id, "urls": count + 1, "example": self.copy_names[image_id]}
            for image_id, count in self.copies.most_common(_EXAMPLES)
            if count + 1 >= _REPEATS_WORTH_REPORTING
        ]
