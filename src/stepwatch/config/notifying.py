"""The keys under "stepwatch": {"notify": ...}."""

from pydantic import BaseModel, ConfigDict


class NotifySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
