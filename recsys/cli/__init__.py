"""The `recsys` command. Commands import the library when they run, so that --help is quick."""

import sys
import traceback
from importlib.metadata import entry_points

import typer

from recsys.cli import answers, curation, evaluate, learning, mappings, plugins
from recsys.errors import PluginError, RecsysError

app = typer.Typer(
    help="Match offers to products, replace what is out of stock, and complete baskets.",
    epilog="Start with: recsys demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks could show customers' data
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    learning.validate,
    learning.train,
    answers.match,
    curation.review,
    curation.group,
    curation.duplicates,
    curation.update,
    answers.replace,
    answers.score,
    answers.complete,
    answers.prefill,
    evaluate.evaluate,
    mappings.mappings,
    plugins.plugins,
):
    app.command()(command)


def main() -> None:
    """Run the command. An error that the user can mend is printed without our traceback."""
    # The sidecar adds its commands here, so that the library need not import it. They import this
    # package, so loading them while it is imported would be circular.
    for entry in entry_points(group="recsys.commands"):
        for command in entry.load():
            app.command()(command)
    try:
        app()
    except RecsysError as error:
        if isinstance(error, PluginError) and error.__cause__:
            traceback.print_exception(error.__cause__)  # for the plugin's author
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
