"""A small repository to try things on: a real fault, real tests, and some uncommitted work."""

import tempfile
from pathlib import Path

from cleveragents.config.files import PROJECT_CONFIG
from cleveragents.workspace.git import NO_CONFIG, Git

TASK = "Replace the deprecated utcnow() with timezone-aware times"
COMMAND = "sed -i.bak 's/datetime.utcnow()/datetime.now(timezone.utc)/' loans.py && rm loans.py.bak"
# The last three keys keep the person's own defaults away from this repository.
CONFIG = 'checks: [python3 -m unittest -q]\nsetup: ""\nafter_apply: []\napply_to: files\n'

LOANS = '''"""Library loans."""

from datetime import datetime, timedelta, timezone

LOAN_DAYS = 21


def due_date():
    return datetime.utcnow() + timedelta(days=LOAN_DAYS)


def parse_due_date(text):
    return datetime.fromisoformat(text).astimezone(timezone.utc)


def is_overdue(due):
    return due < datetime.utcnow()
'''
TESTS = """import unittest

import loans


class LoanTest(unittest.TestCase):
    def test_a_new_loan_is_not_overdue(self):
        self.assertFalse(loans.is_overdue(loans.due_date()))

    def test_a_loan_from_last_century_is_overdue(self):
        self.assertTrue(loans.is_overdue(loans.parse_due_date("1999-12-31T23:00+02:00")))
"""


def create_repository() -> Path:
    """One of its tests fails, and `loans.py` has an edit that is not committed."""
    root = Path(tempfile.mkdtemp(prefix="cleveragents-demo-")).resolve() / "library"
    (root / PROJECT_CONFIG).parent.mkdir(parents=True)
    (root / PROJECT_CONFIG).write_text(CONFIG)
    for name, text in {"loans.py": LOANS, "test_loans.py": TESTS, ".gitignore": "*.pyc\n"}.items():
        (root / name).write_text(text)
    git = Git(root, NO_CONFIG)
    git("init", "--initial-branch=main")
    git("add", "--all")
    git(
        "-c",
        "user.name=Demo",
        "-c",
        "user.email=demo@example.invalid",
        "commit",
        "-m",
        "Lend books",
    )
    (root / "loans.py").write_text(LOANS.replace("LOAN_DAYS = 21", "LOAN_DAYS = 28"))
    return root
