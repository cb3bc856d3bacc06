"""The settings that settle what a file leaves open."""

from contextlib import suppress
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from tigon_models.counts.visits import Ties
from tigon_models.kinds import KIND_LABELS
from tigon_offline.config.settings import Options

TIME_UNITS = ("s", "ms", "us", "ns", "excel")
NO_COLUMN = "none"  # in place of an optional column's name, switches it off


class InputOptions(Options):
    """The `[input]` table of a config. Whatever is left unset is worked out from the files."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user_column: str | None = None
    anonymous_column: str | None = None  # who a row without a user is, such as a cookie's ID
    item_column: str | None = None
    time_column: str | None = None
    event_type_column: str | None = None
    quantity_column: str | None = None
    value_column: str | None = None
    order_column: str | None = None
    rating_column: str | None = None
    rating_scale: tuple[float, float] | None = None  # the lowest and the highest rating
    ratings: bool = True  # false makes every rating interest
    event_kinds: dict[str, str] = Field(default_factory=dict)  # a kind's label by event type
    status_column: str | None = None
    failed_statuses: tuple[str, ...] = ()  # a shop's own words or codes for an order that failed
    user_agent_column: str | None = None
    item_separator: str | None = Field(default=None, min_length=1)  # in a cell of several items
    excluded_items: tuple[str, ...] = ()  # left out of the log and the catalogue
    context_columns: tuple[str, ...] = ()
    ties: Ties | None = None  # what a user's events at one time are
    event_types: tuple[str, ...] = ()  # empty keeps every event
    header: tuple[str, ...] = ()  # column names for a delimited log that has no header row
    fill_down: Literal["always", "never"] | None = None  # for rows that continue the one above
    item_fields: tuple[str, ...] | None = None  # the log's columns that describe its items

    date_order: Literal["day-first", "month-first"] | None = None
    time_format: str | None = None  # one of TIME_UNITS, or a strftime layout
    time_zone: str = "UTC"  # of times that name no zone

    catalogue_id_column: str | None = None
    catalogue_header: tuple[str, ...] = ()  # for those of its delimited files without a header row
    product_column: str | None = None  # names the row whose fields a variant takes
    group_column: str | None = None  # items with one value there take one place in a list
    property_columns: tuple[str, ...] | None = None  # a name's and a value's, or none
    repeated_ids: Literal["last", "complete", "amend"] | None = None
    embedding_column: str | None = None
    text_columns: tuple[str, ...] | None = None
    field_columns: tuple[str, ...] | None = None
    ignore_columns: tuple[str, ...] = ()
    decimal: Literal["point", "comma"] | None = None
    cell_types: Literal["guess", "keep"] | None = None  # by default it depends on the format
    list_separator: str | None = Field(default=None, min_length=1)  # in categories and tags
    path_separator: Literal[">", "/", "none"] | None = None

    encoding: str | None = None
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n]+$')
    quote_escape: Literal["doubled", "backslash"] | None = None
    events_sheet: str | None = None
    items_sheet: str | None = None
    missing_ids: tuple[str, ...] = ()  # spellings of "no ID", such as a test account's
    real_ids: tuple[str, ...] = ()  # IDs that only look like placeholders
    max_skipped_share: float = Field(default=0.2, ge=0, le=1)

    max_file_bytes: PositiveInt = 64 << 30
    max_unpacked_bytes: PositiveInt | None = None  # by default it depends on the packed size
    max_line_bytes: PositiveInt = 64 << 20
    max_nesting: int = Field(default=32, ge=1, le=100)
    max_columns: PositiveInt = 20_000

    @field_validator("event_kinds", mode="before")
    @classmethod
    def _split_kinds(cls, value: object) -> object:
        if not isinstance(value, list | tuple):
            return value
        pairs = [str(each).rpartition("=") for each in value]
        if not all(name.strip() for name, _, _ in pairs):
            raise ValueError("must be a type and its kind, such as pv=view")
        return {name.strip(): label for name, _, label in pairs}

    @field_validator("event_kinds")
    @classmethod
    def _check_kinds(cls, value: dict[str, str]) -> dict[str, str]:
        kinds = {name: label.strip().lower() for name, label in value.items()}
        for label in kinds.values():
            if label not in KIND_LABELS:
                raise ValueError(f"{label!r} is no kind; the kinds are {', '.join(KIND_LABELS)}")
        return kinds

    @field_validator("rating_scale", mode="wrap")
    @classmethod
    def _check_scale(cls, value: object, read: ValidatorFunctionWrapHandler) -> object:
        with suppress(ValidationError):
            if (scale := read(value)) is None or scale[0] < scale[1]:
                return scale
        raise ValueError("must be the lowest and the highest rating, such as 1,10")

    @field_validator("separator", "item_separator")
    @classmethod
    def _spell_separator(cls, value: str | None) -> str | None:
        return {"tab": "\t", r"\t": "\t", "space": " ", r"\n": "\n"}.get(value or "", value)

    @field_validator("property_columns")
    @classmethod
    def _check_pair(cls, value: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if value is not None and len(set(value)) != 2 and value != (NO_COLUMN,):
            raise ValueError("must be a column of names and one of values, or none")
        return value

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, value: str | None) -> str | None:
        if value is not None and value not in TIME_UNITS and "%" not in value:
            raise ValueError(f"must be {', '.join(TIME_UNITS)} or a layout such as %d/%m/%Y %H:%M")
        return value

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, value: str) -> str:
        try:
            return value if value == "UTC" else ZoneInfo(value).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("must be a zone's name, such as Europe/Berlin") from None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError("must be an encoding's name, such as cp1251 or shift_jis") from None
        return value
