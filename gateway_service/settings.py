"""What every section of the configuration is built from."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

_T = TypeVar("_T")


class Settings(BaseModel):
    """A section of the configuration. A key with nothing after it means its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def beside_config(path: Path | str, info: ValidationInfo) -> Path:
    """Resolve a path against the folder of the configuration being loaded, or else the working directory."""
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    return folder / Path(path).expanduser()


ConfigPath = Annotated[Path, AfterValidator(beside_config)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# A list, where one item may also be written alone.
Several = Annotated[tuple[_T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
