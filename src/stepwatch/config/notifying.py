"""The keys under "stepwatch": {"notify": ...}. Secrets come from the environment, never here."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveInt

from stepwatch.masking import without_login


def _web_address(text: str) -> str:
    if not text.startswith(("https://", "http://")):
        raise ValueError("must be the address of the published site, beginning with https://")
    return without_login(text)


class NotifySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    github_issues: bool = False
    webhook: bool = False
    site_url: Annotated[str, AfterValidator(_web_address)] | None = None
    max_new: PositiveInt = 5
    """How many incidents one run announces for the first time. The others wait for the next."""
