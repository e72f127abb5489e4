"""The forms in which redaction may have stored the id of a user or a session."""

from itertools import combinations
from pathlib import Path

from spanscore.paths import config_path, find_config
from spanscore.redaction.config import read_redactor
from spanscore.redaction.personal import PERSONAL
from spanscore.redaction.redactor import Redactor


class MaskedIds:
    """Each sender has its own rules, and the store does not know them. So every choice of rules is tried."""

    def __init__(self, database: Path) -> None:
        choices = [rules for count in range(len(PERSONAL) + 1) for rules in combinations(PERSONAL, count)]
        configs = config_path(database), find_config(database)
        keyed = [one for rules in choices for one in (Redactor(rules), read_redactor(*configs, rules=rules))]
        self._redactors = [*keyed, *(redactor.without_key() for redactor in keyed)]

    def exact(self, name: str) -> set[str]:
        return {name, *(redactor.identifier(name) for redactor in self._redactors)}

    def short(self, name: str) -> set[str]:
        """As the first release masked it: like any text, with a tag that another id may share."""
        return {redactor.text(name) for redactor in self._redactors} - self.exact(name)
