"""`spanscore download`."""

import click

from spanscore_console.escaping import for_terminal
from spanscore_scorer.grounding import find_base


@click.command("download")
def command() -> None:
    """Fetch the model that checks faithfulness, ahead of its first use, and print its folder.

    For a machine without access to Hugging Face, copy the two files in that folder there, and set $SPANSCORE_MODEL_DIR
    to the folder that holds them.
    """
    click.echo(for_terminal(str(find_base(again=True))))
