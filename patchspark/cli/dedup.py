"""`dedup`."""

from patchspark.cli.verb import Verb

VERBS: list[Verb] = []
