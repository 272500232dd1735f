"""A project's configuration, and whether its person trusts it. Such files come with a clone."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from cleveragents.config import documents, files
from cleveragents.config.detect import Proposal, propose
from cleveragents.config.files import PROJECT_CONFIG, ConfigFile
from cleveragents.config.settings import PROFILE_VARIABLE
from cleveragents.domain.errors import UsageError, listed, unknown_name
from cleveragents.domain.mcp import AGENT_FILES
from cleveragents.domain.project import Project
from cleveragents.services import project_files
from cleveragents.services.installation import Installation
from cleveragents.services.profiles import AutomationProfileService
from cleveragents.services.projects import ProjectService
from cleveragents.workspace.files import locked

CEILING_KEY = "core.profile_ceiling"
PROFILE_KEYS = ("core.automation_profile", "core.automation_level", CEILING_KEY)
ONLY_TIGHTEN = (*PROFILE_KEYS, "protected_paths", "forbidden_paths")
USER_ONLY = ("server_url", "notifications", "mcp_servers")
NOT_COMPARED = ("agents", *USER_ONLY)  # They guard nothing, and may hold secrets.
SANDBOX_ON = ("core.sandbox", "auto")


class ProjectConfig(NamedTuple):
    """The project's file, and the configuration that results from it and the user's."""

    file: ConfigFile
    trusted: bool
    effective: ConfigFile


class Setting(NamedTuple):
    key: str
    value: Any
    origin: str


class ConfigService:
    """Reading, setting and trusting configuration."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._projects = installation, ProjectService(installation)
        self._profiles = AutomationProfileService(installation)
        self._trust = installation.store.trust

    def for_plan(self, project: Project) -> ProjectConfig:
        """The configuration to run under.

        An untrusted file may tighten it, and do nothing else. Nor may it have lost anything that it
        set when it was last trusted, since that could be a check or a ceiling.
        """
        file = self._project_file(project)
        trusted = self.is_trusted(project, PROJECT_CONFIG, file.content)
        if not trusted:
            values = files.flatten(file.document)
            risky = [
                key
                for key, value in values.items()
                if key not in ONLY_TIGHTEN and value not in ([], "") and (key, value) != SANDBOX_ON
            ]
            if risky:
                raise untrusted(project, file.path, risky)
        if not trusted or file.content is None:
            self._require_nothing_lost(project, file)
        for key in file.document.keys() & USER_ONLY:
            self._installation.notice(f"`{key}` in {file.path} is ignored: it is a user's setting.")
        user = self._installation.user_config()
        return ProjectConfig(
            file, trusted, files.layered(user, file) if trusted else _tightened(user, file)
        )

    def is_trusted(self, project: Project, path: Path, content: bytes | None) -> bool:
        """Whether `trust` recorded exactly this content. None stands for an absent file."""
        digest = None if content is None else _digest(content)
        return self._trust.digest(project.key, str(path)) == digest

    def has_trusted_file(self, project: Project) -> bool:
        return self.is_trusted(project, PROJECT_CONFIG, self._project_file(project).content)

    def trust(self, project: Project) -> list[Path]:
        """Trust the project's config and actions as they are now. Return those files."""
        unread = self._untrusted(project) if project.is_remote else {}
        with self._projects.current(project):
            if unread and (now := self._untrusted(project)) and now != unread:
                raise UsageError(
                    f"Someone has pushed changes to {listed(map(str, now))} since this machine "
                    "last fetched them. Nothing was trusted.",
                    hint=f"Read them again, then run `{_trust_command(project)}`.",
                )
            return self._trust_files(project)

    def _require_nothing_lost(self, project: Project, file: ConfigFile) -> None:
        key = self._trusting_key(project)
        if not self._trust.digest(key, str(PROJECT_CONFIG)):
            return
        then, now = self._trust.settings(key, str(PROJECT_CONFIG)), _guarding(file)
        if file.content is not None and then is not None and _keeps(now, then):
            return
        what = "has been deleted" if file.content is None else "has changed"
        what += " since you trusted it"
        if key != project.key:
            what = f"is missing, or lacks something of the one that you trusted in {key}"
        raise _no_longer_trusted(project, file.path, what)

    def require_action_unchanged(self, project: Project, path: Path) -> None:
        """For an untrusted action, which must not be one that has lost its checks or profile."""
        if self._trust.digest(project.key, str(path.relative_to(self._projects.root(project)))):
            raise _no_longer_trusted(project, path, "has changed since you trusted it")

    def _record_trust(self, project: Project, file: ConfigFile) -> None:
        digest = _digest(file.content or b"")
        self._trust.put(project.key, str(PROJECT_CONFIG), digest, _guarding(file))

    def _trust_files(self, project: Project) -> list[Path]:
        root, contents = self._projects.root(project), self._contents(project)
        with self._installation.store.database.transaction():
            self._trust.delete_all(project.key)
            self._trust.put(project.key, ".", "")  # Says that it is trusted, even with no files.
            for path, content in contents.items():
                if path == root / PROJECT_CONFIG:
                    self._record_trust(project, files.parse_config(path, content))
                    continue
                if (name := str(path.relative_to(root))) not in AGENT_FILES:
                    files.parse_action(documents.load(content, path), path)
                self._trust.put(project.key, name, _digest(content))
        return list(contents)

    def _untrusted(self, project: Project) -> dict[Path, bytes]:
        root = self._projects.root(project)
        return {
            path: content
            for path, content in self._contents(project).items()
            if not self.is_trusted(project, path.relative_to(root), content)
        }

    def _contents(self, project: Project) -> dict[Path, bytes]:
        root = self._projects.root(project)
        config = project_files.config(root)
        found = {} if config is None else {root / PROJECT_CONFIG: config}
        return found | project_files.actions(root) | project_files.agent_files(root)

    def settings(self, project: Project | None) -> list[Setting]:
        """Every key with its value, and the layer that set it."""
        user = self._installation.user_config()
        origins = dict.fromkeys(user.keys, "user")
        config = user.config
        if project:
            file = self._project_file(project)
            trusted = self.is_trusted(project, PROJECT_CONFIG, file.content)
            origins |= dict.fromkeys(file.keys, "project" if trusted else "project, untrusted")
            config = files.layered(user, file).config
        values = files.every_key(config)
        ceilings = dict.fromkeys(
            filter(None, (user.config.core.profile_ceiling, config.core.profile_ceiling))
        )
        if len(ceilings) > 1:
            values[CEILING_KEY], origins[CEILING_KEY] = " and ".join(ceilings), "user and project"
        if variable := os.environ.get(PROFILE_VARIABLE):
            key = "core.automation_profile"
            if values[key]:
                origins[key] += f", no looser than {variable} from the environment"
            else:
                values[key], origins[key] = variable, "environment"
        for key, value in self._installation.settings.core_overrides().items():
            values[f"core.{key}"], origins[f"core.{key}"] = value, "environment"
        return [Setting(key, value, origins.get(key, "default")) for key, value in values.items()]

    def get(self, key: str, project: Project | None) -> Setting:
        settings = {setting.key: setting for setting in self.settings(project)}
        if key not in settings:
            raise unknown_name("configuration key", key, settings)
        return settings[key]

    def set(self, key: str, value: Any, project: Project | None = None) -> Path:
        """Set a key in the project's file, or with None in the user's. Return the file."""
        if project and project.is_remote:
            raise UsageError(
                f"{project.name} is a remote project, whose config is on its branch.",
                hint=f"Change it in a checkout, push, and run `{_trust_command(project)}`.",
            )
        if key in PROFILE_KEYS and value:
            self._profiles.get_profile(value)
        path = (
            self._projects.root(project) / PROJECT_CONFIG
            if project
            else self._installation.config_path
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.parent):
            file = self._project_file(project) if project else files.read_config(path)
            self._save(project, file, files.with_value(file, key, value))
        if key == "core.automation_level" and self.get("core.automation_profile", project).value:
            self._installation.notice("core.automation_profile is set too, and takes precedence.")
        return path

    def proposal(self, project: Project) -> Proposal:
        """What the project's files suggest, for whichever keys its config does not set yet."""
        file, found = self._project_file(project), propose(self._projects.root(project))
        if "network" in file.document:
            found = found._replace(registries=list(file.config.network), downloads=[])
        return found._replace(checks=list(file.config.checks) or found.checks)

    def _save(self, project: Project | None, old: ConfigFile, new: ConfigFile) -> None:
        files.save(new)
        if project and self._was_trusted(project, old):
            self._record_trust(project, new)
        elif project:
            self._installation.notice(
                f"{new.path} is still not trusted. Read it, then run `cleveragents trust`."
            )

    def _was_trusted(self, project: Project, file: ConfigFile) -> bool:
        is_own = self._trusting_key(project) == project.key
        return is_own and self.is_trusted(project, PROJECT_CONFIG, file.content)

    def _trusting_key(self, project: Project) -> str:
        """A linked worktree comes under the main one's trust until it is trusted itself."""
        is_linked = (self._projects.root(project) / ".git").is_file()
        if is_linked and not self._trust.has_any(project.key):
            main = str(self._projects.checkout(project).common_dir.resolve().parent)
            if self._trust.digest(main, str(PROJECT_CONFIG)):
                return main
        return project.key

    def _project_file(self, project: Project) -> ConfigFile:
        root = self._projects.root(project)
        return files.parse_config(root / PROJECT_CONFIG, project_files.config(root))


def untrusted(project: Project, path: Path, keys: list[str]) -> UsageError:
    return UsageError(
        f"{path} sets {listed(f'`{key}`' for key in keys)}, and you have not trusted it as it is "
        "now. Nothing was run.",
        hint="Read the file, then trust the project on the command line.",
        terminal_hint=f"Read the file, then run `{_trust_command(project)}`.",
    )


def _guarding(file: ConfigFile) -> dict[str, Any]:
    """The settings that a later version of the file is compared with."""
    values = files.flatten(file.document)
    return {key: value for key, value in values.items() if key.split(".")[0] not in NOT_COMPARED}


def _keeps(now: dict[str, Any], then: dict[str, Any]) -> bool:
    """Whether every earlier setting is still there. A list may have grown."""
    return all(
        all(item in now.get(key, ()) for item in value)
        if isinstance(value, list)
        else now.get(key) == value
        for key, value in then.items()
    )


def _no_longer_trusted(project: Project, path: Path, what: str) -> UsageError:
    return UsageError(
        f"{path} {what}, so the checks and limits that it set may be gone. Nothing was run.",
        hint="Put it back, or trust the project as it is now on the command line.",
        terminal_hint=f"Put it back, or accept that with `{_trust_command(project)}`.",
    )


def _trust_command(project: Project) -> str:
    return "cleveragents trust" + (f" --project {project.name}" if project.is_remote else "")


def _tightened(user: ConfigFile, project: ConfigFile) -> ConfigFile:
    """The user's configuration, with only the paths that an untrusted file adds."""
    kept = {key: value for key, value in project.document.items() if key in ONLY_TIGHTEN}
    return files.layered(user, project._replace(document=kept))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
