"""Settings from the environment, each named `FOLDLOG_` and its field."""

from pathlib import Path

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from foldlog.store.errors import InvalidInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOLDLOG_", env_ignore_empty=True)

    database_url: str | None = None
    broker_url: str | None = None
    home: Path | None = None
    postgres_bin: Path | None = None
    mask_cards: bool = False
    idle_seconds: float = Field(default=180, gt=0)

    def __init__(self) -> None:
        try:
            super().__init__()
        except ValidationError as error:
            fault = error.errors()[0]
            name = f"FOLDLOG_{fault['loc'][0]}".upper()
            raise InvalidInput(f"{name}: {fault['msg']}. Correct it or unset it.", name) from None
