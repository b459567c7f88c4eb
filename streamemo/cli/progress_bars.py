"""Progress on standard error: bars on a terminal, and a line for each stage elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from streamemo.training.progress import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    bars = rich.Progress(
        rich.TextColumn("{task.description}"),
        rich.BarColumn(12),
        rich.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        rich.TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    )
    tasks: dict[str, rich.TaskID] = {}

    def show(stage: str, done: float, detail: str) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=1, detail="")
            if bars.disable:
                print(f"{stage}…", file=sys.stderr)
        elif done < 1 and bars.tasks[tasks[stage]].finished:
            bars.reset(tasks[stage], detail="")
        bars.update(tasks[stage], completed=done, detail=detail if done < 1 else "")

    bars.start()
    try:
        yield show
    finally:
        if not bars.disable:
            bars.stop()
