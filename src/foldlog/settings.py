"""Settings from the environment, each named `FOLDLOG_` and its field."""

from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOLDLOG_", env_ignore_empty=True)

    database_url: str | None = None
    broker_url: str | None = None
