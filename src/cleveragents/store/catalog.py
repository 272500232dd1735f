"""What people define and name: profiles, actions, projects, and the files that they trust."""

from typing import Any

import msgspec

from cleveragents.domain.action import Action
from cleveragents.domain.profile import AutomationProfile
from cleveragents.domain.project import Project
from cleveragents.store.database import Table


class ProfileTable(Table):
    def list(self) -> list[AutomationProfile]:
        rows = self._database.rows("SELECT body FROM automation_profiles ORDER BY name")
        return [msgspec.json.decode(body, type=AutomationProfile) for (body,) in rows]

    def get_by_name(self, name: str) -> AutomationProfile | None:
        body = self._value("SELECT body FROM automation_profiles WHERE name = ?", name)
        return msgspec.json.decode(body, type=AutomationProfile) if body else None

    def upsert(self, profile: AutomationProfile) -> bool:
        """Store a new profile, or the next `schema_version` of one. False if it is neither."""
        stored = self._value(
            "INSERT INTO automation_profiles VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE "
            "SET schema_version = excluded.schema_version, body = excluded.body "
            "WHERE automation_profiles.schema_version = excluded.schema_version - 1 RETURNING name",
            *(profile.name, profile.schema_version, _json(profile)),
        )
        return stored is not None

    def delete(self, name: str) -> None:
        self._database.rows("DELETE FROM automation_profiles WHERE name = ?", [name])


class ActionTable(Table):
    def list(self) -> list[Action]:
        rows = self._database.rows("SELECT body FROM actions ORDER BY name")
        return [msgspec.json.decode(body, type=Action) for (body,) in rows]

    def get(self, name: str) -> Action | None:
        body = self._value("SELECT body FROM actions WHERE name = ?", name)
        return msgspec.json.decode(body, type=Action) if body else None

    def put(self, action: Action) -> None:
        self._database.rows(
            "INSERT INTO actions VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET body = excluded.body",
            [action.name, _json(action)],
        )

    def delete(self, name: str) -> None:
        self._database.rows("DELETE FROM actions WHERE name = ?", [name])


class ProjectTable(Table):
    def list(self) -> list[Project]:
        rows = self._database.rows("SELECT body FROM projects ORDER BY name")
        return [msgspec.json.decode(body, type=Project) for (body,) in rows]

    def get(self, name: str) -> Project | None:
        body = self._value("SELECT body FROM projects WHERE name = ?", name)
        return msgspec.json.decode(body, type=Project) if body else None

    def name_of(self, key: str) -> str | None:
        name: str | None = self._value("SELECT MIN(name) FROM projects WHERE key = ?", key)
        return name

    def add(self, project: Project) -> None:
        """Store the project, unless its name is taken."""
        sql = "INSERT INTO projects VALUES (?, ?, ?) ON CONFLICT (name) DO NOTHING"
        self._database.rows(sql, [project.name, project.key, _json(project)])

    def delete(self, name: str) -> None:
        self._database.rows("DELETE FROM projects WHERE name = ?", [name])


class TrustTable(Table):
    def digest(self, project_key: str, path: str) -> str | None:
        sql = "SELECT digest FROM trusted_files WHERE project = ? AND path = ?"
        digest: str | None = self._value(sql, project_key, path)
        return digest

    def has_any(self, project_key: str) -> bool:
        return bool(self._value("SELECT 1 FROM trusted_files WHERE project = ?", project_key))

    def settings(self, project_key: str, path: str) -> dict[str, Any] | None:
        """What the file set when it was trusted, if that was recorded."""
        sql = "SELECT settings FROM trusted_files WHERE project = ? AND path = ?"
        stored = self._value(sql, project_key, path)
        return msgspec.json.decode(stored, type=dict[str, Any]) if stored else None

    def put(
        self, project_key: str, path: str, digest: str, settings: dict[str, Any] | None = None
    ) -> None:
        self._database.rows(
            "INSERT INTO trusted_files VALUES (?, ?, ?, ?) ON CONFLICT (project, path) "
            "DO UPDATE SET digest = excluded.digest, settings = excluded.settings",
            [project_key, path, digest, None if settings is None else _json(settings)],
        )

    def delete_all(self, project_key: str) -> None:
        self._database.rows("DELETE FROM trusted_files WHERE project = ?", [project_key])


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
