"""Guessing a project's checks from its files."""

import re
from pathlib import Path

PYTEST_SIGNS = ("pytest.ini", "conftest.py", "test*/conftest.py", "test_*.py", "test*/**/test_*.py")


def propose_checks(root: Path) -> list[str]:
    """One test command for each toolchain that the project uses, or else its `make test`."""
    configured = any(
        "pytest" in _text(root / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini")
    )
    package = _text(root / "package.json")
    found = {
        "pytest -q": configured or any(any(root.glob(sign)) for sign in PYTEST_SIGNS),
        "npm test": re.search(r'"test"\s*:', package) and "no test specified" not in package,
        "cargo test": (root / "Cargo.toml").is_file(),
        "go test ./...": (root / "go.mod").is_file(),
    }
    if checks := [check for check, applies in found.items() if applies]:
        return checks
    return ["make test"] if re.search(r"^test\s*:", _text(root / "Makefile"), re.MULTILINE) else []


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
