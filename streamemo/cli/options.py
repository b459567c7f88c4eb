"""Options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamemo.sinks.webhook_messages import WebhookFormat
from streamemo.text import printable


def option(group: str, *names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=group, **settings)


def print_message(message: str) -> None:
    print(f"streamemo: {printable(message)}", file=sys.stderr, flush=True)


def split_commas(values: list[str] | None) -> list[str]:
    """`--x a,b` and `--x a --x b` are the same."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def _set_encoder_folder(folder: Path | None) -> Path | None:
    if folder:  # through the environment, so that worker processes see it too
        os.environ["STREAMEMO_ENCODER_DIR"] = str(folder.absolute())
    return folder


ModelName = Annotated[
    str, typer.Option("--model", metavar="NAME_OR_FILE", help="default, classic, or a model file.")
]
EncoderFolder = Annotated[
    Path | None,
    typer.Option(
        "--encoder-dir",
        metavar="FOLDER",
        callback=_set_encoder_folder,
        help="A folder with Whisper-tiny's model.safetensors, in place of the download.",
    ),
]
LogOrUrl = Annotated[
    str, typer.Argument(metavar="LOG", help="An event log, - for standard input, or a NATS URL.")
]
TagChoices = Annotated[
    list[str] | None,
    typer.Option(
        "--tag", metavar="KEY=VALUE", help="Only calls with this tag. It can be repeated."
    ),
]
RecordingUrlTemplate = Annotated[
    str | None,
    typer.Option(
        "--recording-url",
        metavar="TEMPLATE",
        help="Link each call to your recorder, as in https://recorder.example.com/{call}.",
    ),
]
RulesPath = Annotated[
    Path | None,
    option("Alerts", "--rules", metavar="FILE", help="A TOML file of named rules, chosen by tags."),
]
WebhookKind = Annotated[
    WebhookFormat,
    option("Alerts", "--webhook-format", case_sensitive=False, help="What --webhook takes."),
]
SECRET_VARIABLE = "STREAMEMO_WEBHOOK_SECRET"
DEFAULT_LOG = "streamemo-events.jsonl"
WEBHOOK_VARIABLE = "STREAMEMO_WEBHOOK"
