"""The `study` command. Each subcommand imports only what it needs, to start quickly."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from helpers import project
from helpers.config import load_config, load_task
from helpers.errors import StudyError
from helpers.files import write_atomically
from helpers.redaction import redacted
from helpers.study.stopping import stop_on_interrupt

app = typer.Typer(
    help="Run and check the study of hyperbolic probes.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Overrides = Annotated[
    list[str] | None,
    typer.Argument(help="Hydra overrides, such as study=full or root=DIR."),
]


@app.command()
def run(overrides: Overrides = None) -> None:
    """Run each notebook of a study on each of its models, reusing what is stored."""
    stop_on_interrupt()
    project.require_working_copy()
    config = load_config(overrides or [])
    from helpers.study.runner import run_study

    if failures := run_study(config):
        sys.exit("\n".join(failures))


@app.command()
def plan(overrides: Overrides = None) -> None:
    """Show what is done and left, with memory, disk, hours and dollars."""
    from helpers.study.budget import report

    print(report(load_config(overrides or [])))


@app.command()
def status(overrides: Overrides = None) -> None:
    """Show what is running, done and left, and how sound the traces are."""
    from helpers.study.status import asked_or_last, status

    print(status(asked_or_last(overrides or [])))


@app.command()
def traces(
    overrides: Overrides = None,
    count: Annotated[int, typer.Option(min=1, help="For each model.")] = 3,
    id: Annotated[str | None, typer.Option(help="One problem, of any task.")] = None,
    only: Annotated[
        str | None, typer.Option(help="right, wrong, unread, cut-off or looping.")
    ] = None,
) -> None:
    """Print what the models wrote, with thinking tokens in double brackets."""
    from helpers.study.reading import traces
    from helpers.study.status import asked_or_last

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `head`
    print(traces(asked_or_last(overrides or []), count, id, only))


@app.command()
def clean(
    overrides: Overrides = None,
    delete: Annotated[
        list[str] | None,
        typer.Option(help="states, fits, traces, replaced, rehearsal or one folder."),
    ] = None,
) -> None:
    """Report disk use and what no result needs. Delete only what --delete names."""
    from helpers.study.clean import clean
    from helpers.study.status import asked_or_last

    print(clean(asked_or_last(overrides or []), delete or []))


@app.command()
def paper(
    overrides: Overrides = None,
    latex: Annotated[
        bool, typer.Option("--latex", help="Write _output/submission.zip instead.")
    ] = False,
) -> None:
    """Render the paper under _output/, from the published studies or study=NAME."""
    from helpers.paper.render import render
    from helpers.paper.submission import submit

    project.require_working_copy()
    write = submit if latex else render
    print(f"The paper is in {write(overrides or [])}")


@app.command(hidden=True)
def report() -> None:
    """Check the tables and run notebooks/report/. Quarto calls this first."""
    from helpers.paper.render import prepare

    prepare()


@app.command()
def problems(
    task: str,
    file: Annotated[Path | None, typer.Argument(help="A file or a folder.")] = None,
    count: Annotated[
        int | None,
        typer.Option(min=1, help="By default all of a file, or 1,000 generated."),
    ] = None,
) -> None:
    """Print a task's problems as JSON Lines, and what was left out on stderr."""
    from helpers.tasks.load import load

    settings, datasets = load_task(task)
    if file:
        settings = settings.model_copy(update={"path": file})
    reading = load(settings, datasets, count or 1000)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `head`
    for line in reading.notes():
        print(line, file=sys.stderr)
    for problem in reading.problems[:count]:
        print(problem.to_json())


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(help="Activations: a file or a folder.")],
    task_file: Annotated[
        Path | None, typer.Argument(help="The problems, unless FILE has its depths.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the answers here.")] = None,
    figure: Annotated[Path | None, typer.Option(help="Draw every layer here.")] = None,
    beside: Annotated[Path | None, typer.Option(help="A second file.")] = None,
    array: Annotated[str | None, typer.Option(help="The name of the states.")] = None,
    layer: Annotated[str | None, typer.Option(help="By default the last.")] = None,
    pool: Annotated[
        str | None, typer.Option(help="padded, mean, last or thinking.")
    ] = None,
    task: Annotated[str, typer.Option(help="The layout of TASK_FILE.")] = "custom",
    target: Annotated[str, typer.Option(help="depth or graphs.")] = "depth",
    seeds: Annotated[int, typer.Option(min=1)] = 5,
    folds: Annotated[int, typer.Option(min=2)] = 5,
) -> None:
    """Say what saved activations hold, and whether a hyperbolic lead is geometry."""
    import pandas as pd

    from helpers.study.audit import SavedStates, report

    paths = [file, beside] if beside else [file]
    for output in filter(None, [csv, figure]):
        if output.resolve() in [path.resolve() for path in [*paths, task_file or file]]:
            raise StudyError(f"{output} is an input, so nothing is written there.")
    files = [SavedStates(p, task_file, task, target, array, layer, pool) for p in paths]
    answers = [report(saved, seeds, folds) for saved in files]
    if csv:
        write_atomically(csv, answers[0].to_csv().encode())
        print(f"The first table of answers is in {csv}")
    if figure:
        from helpers.paper.plots import scores_and_spread

        tables = [s.by_layer(folds).assign(label=str(s.file.path)) for s in files]
        figure.parent.mkdir(parents=True, exist_ok=True)
        scores_and_spread(pd.concat(tables)).savefig(figure, dpi=200)
        print(f"Both scores and the spread at each layer are in {figure}")


@app.command()
def verify(overrides: Overrides = None) -> None:
    """Check tables, figures and stored shards against the manifests."""
    from helpers.results.verify import verify

    lines, sound = verify(load_config(overrides or []))
    print("\n".join(lines))
    sys.exit(not sound)


@app.command()
def init(folder: Path) -> None:
    """Lay out a working copy: settings, notebooks and the paper."""
    project.init(folder)
    print(f"Ready. Enter {folder} and run `study run`.")


def main() -> None:
    """Show a fault in the input or the machine as one line."""
    try:
        app()
    except (StudyError, OSError) as error:
        sys.exit(redacted(f"Error: {error}"))
