"""The actions that ship with every installation. They use the agent that the person names."""

from cleveragents.domain.action import Action, Argument

BUILT_IN_ACTIONS = {
    action.name: action
    for action in (
        Action(
            "builtin/fix-checks",
            "Fix the failing checks.\n\nRun the project's checks, find why each failure happens, "
            "and correct that cause. Do not delete, skip or weaken a test to make it pass.",
            "Make the project's failing checks pass",
        ),
        Action(
            "builtin/add-tests",
            "Add tests for {file}.\n\nFollow the project's existing tests in framework, place and "
            "style. Cover the behaviour that callers rely on, with its edge cases and errors. "
            "Leave the code under test as it is, and report any fault that you find in it.",
            "Add tests for one file",
            {"file": Argument("The file to cover")},
        ),
        Action(
            "builtin/upgrade-dependency",
            "Upgrade {package} to {version}.\n\nChange it in the project's manifest, update the "
            "lock file with the project's own package manager, and adapt the code that the new "
            "version breaks. Upgrade nothing else unless the new version requires it.",
            "Upgrade one dependency and adapt the code to it",
            {
                "package": Argument("The dependency's name"),
                "version": Argument("The version to move to", default="its latest release"),
            },
        ),
        Action(
            "builtin/fix-lint",
            "Fix the lint findings in {path}.\n\nRun the linters that the project configures. Use "
            "their automatic fixes first, and correct the rest by hand without changing "
            "behaviour. Do not silence a rule or loosen the configuration.",
            "Fix what the project's linters report",
            {"path": Argument("The file or folder to clean", default="the whole project")},
        ),
    )
}
