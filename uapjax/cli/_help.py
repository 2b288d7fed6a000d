"""`--help` as plain text, with a command's options under headings."""

import functools
from typing import Any

from typer import Option
from typer.core import TyperCommand, TyperOption

# Each of these is `typer.Option` under one heading. The headings are shown in this order.
data_option = functools.partial(Option, rich_help_panel="Say what the data are")
layout_option = functools.partial(Option, rich_help_panel="Say how the files are laid out")
mesh_option = functools.partial(Option, rich_help_panel="Read meshes")
model_option = functools.partial(Option, rich_help_panel="Choose a model")
stepping_option = functools.partial(Option, rich_help_panel="Learn a time step")
generative_option = functools.partial(Option, rich_help_panel="Learn a distribution")
training_option = functools.partial(Option, rich_help_panel="Control training")
scale_option = functools.partial(Option, rich_help_panel="Run long or large jobs")

_HEADINGS = [
    kind.keywords["rich_help_panel"]
    for kind in (
        data_option,
        layout_option,
        mesh_option,
        model_option,
        stepping_option,
        generative_option,
        training_option,
        scale_option,
    )
]


class GroupedCommand(TyperCommand):
    """Typer itself shows headings only in its boxed style."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = {heading: [] for heading in ("Arguments", "Options", *_HEADINGS)}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.show_default = False  # it would only repeat "no-" and the flag's name
            if entry := parameter.get_help_record(ctx):
                sections[heading].append(entry)
        for heading, entries in sections.items():
            if entries:
                with formatter.section(heading):
                    formatter.write_dl(entries)
