"""The `SPIKEPOD_*` settings of the API and the workers."""

from pathlib import Path
from typing import Literal, Self

from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from spikepod.errors import InputError
from spikepod.home import home


class Settings(BaseSettings):
    """With no URL set, everything lives in `home`. `docs/deployment.md` explains each."""

    model_config = SettingsConfigDict(
        env_prefix="SPIKEPOD_", env_ignore_empty=True, allow_inf_nan=False
    )

    home: Path = Field(default_factory=home)
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    storage_url: str | None = None
    lease_seconds: float = Field(60, ge=1, le=86_400)
    checkpoint_seconds: float = Field(60, ge=0)
    admin_token: SecretStr | None = None
    max_upload: ByteSize = ByteSize(64 * 2**30)
    disk_reserve: ByteSize | None = None
    cache_size: ByteSize | None = None  # the engine reads it; here a mistake stops the start
    storage_quota: ByteSize | None = None
    queue_quota: int | None = Field(None, ge=1)
    client_timeout_seconds: float = Field(60, ge=1, le=86_400)
    stall_seconds: float = Field(3600, ge=1)
    replica_address: str | None = None  # or the name of an interface; default: loopback
    log_format: Literal["text", "json"] | None = None

    @field_validator("home")
    @classmethod
    def _make_absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @classmethod
    def from_environment(cls) -> Self:
        """Read the settings, naming the variable at fault but never its value."""
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Input ")
            raise InputError(f"SPIKEPOD_{str(first['loc'][0]).upper()}: {reason}") from None
