"""The `recsys` command. Commands import the library when they run, so that --help is quick."""

import sys
import traceback

import typer

from recsys.cli import answers, demo, evaluate, learning, plugins, sidecar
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
    demo.demo,
    learning.validate,
    learning.train,
    answers.match,
    answers.replace,
    answers.complete,
    answers.prefill,
    evaluate.evaluate,
    sidecar.serve,
    sidecar.health,
    sidecar.export,
    plugins.plugins,
):
    app.command()(command)


def main() -> None:
    try:
        app()
    except RecsysError as error:
        if isinstance(error, PluginError) and error.__cause__:
            traceback.print_exception(error.__cause__)  # for the plugin's author
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
