"""Where MLflow keeps the runs. Importing MLflow takes seconds, and nothing here needs it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from pipeline.backends.mlflow import passwords
from pipeline.backends.ray.sharing import vanishes
from pipeline.config import RuntimeSettings
from pipeline.errors import UserError
from pipeline.storage import Location

SQLITE = "sqlite:///"
DEFAULT_FILE = "mlflow.db"
ANSWER_SECONDS = 3


@dataclass(frozen=True)
class Store:
    uri: str

    @classmethod
    def of(cls, settings: RuntimeSettings, output: Location | None = None) -> Store:
        """Chooses the store. The default goes beside `output` if it would vanish with a job's folder."""
        uri = settings.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        if uri and not uri.startswith(SQLITE):
            return cls(uri)
        file = Location.of(uri.removeprefix(SQLITE) if uri else DEFAULT_FILE)
        if not uri and vanishes(file) and output and output.is_local:
            file = output.parent / DEFAULT_FILE
        if vanishes(file):
            raise UserError(
                f"MLflow's store {file.name} would be in the job's temporary folder, and vanish with it. "
                "Set tracking_uri= to a server, or to sqlite:////an/absolute/path.db."
            )
        if re.search(r"\?|%[0-9a-fA-F]{2}", file.path):  # It would be read as a URI's, and name another file.
            raise UserError(
                f"MLflow cannot open {file}, whose path holds ? or %. Set tracking_uri= to another."
            )
        return cls(SQLITE + file.path)

    @classmethod
    def reached(cls, settings: RuntimeSettings, output: Location) -> Store:
        """Chooses the store as `of` does, and checks that it answers."""
        (store := cls.of(settings, output)).require_up()
        return store

    def __str__(self) -> str:
        return self.masked(self.uri)

    def masked(self, text: str) -> str:
        return passwords.masked(text, self.uri)

    @property
    def file(self) -> Location | None:
        return Location(self.uri.removeprefix(SQLITE)) if self.uri.startswith(SQLITE) else None

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    def is_down(self) -> bool:
        """Tells within seconds whether the server gives no reply. MLflow's own client waits for minutes."""
        if not self.is_server:
            return False
        import requests

        try:
            requests.get(f"{self.uri.rstrip('/')}/health", timeout=ANSWER_SECONDS, allow_redirects=False)
        except requests.RequestException as error:
            return not isinstance(error, requests.exceptions.SSLError)  # MLflow has its own certificates.
        return False

    def require_up(self) -> None:
        if self.is_down():
            raise UserError(f"MLflow at {self} does not answer. Start it, or set another tracking_uri.")
