"""The command that lists and explains the methods."""

import json
import textwrap
from typing import Any

import click

from lowpet.cli import options
lazy from lowpet.methods import all_methods, make_method
lazy from lowpet.methods._base import Method
lazy from lowpet.methods._reconstruction import Reconstruction

_ORDER = "Reconstructions", "Regularised reconstructions", "Unrolled networks", "Direct networks", "Filters"
_MR = {"unused": "", "required": "MR", "either": "MR helps", "optional": "MR helps"}
_WIDTH = 116


def _needs(method: Method) -> list[str]:
    data = method.data_needed if isinstance(method, Reconstruction) else None
    return list(filter(None, [_MR[method.mr], "training" * (method.validates and method.learns), data]))


def _line(method: Method) -> str:
    needs = ", ".join(_needs(method))
    return f"  {method.name:21}{method.description().partition('\n')[0]}" + f"  [{needs}]" * bool(needs)


def _listing(methods: list[Method]) -> str:
    others = sorted((each for each in methods if not each.recommended), key=lambda each: each.name)
    groups = {"Recommended": sorted((each for each in methods if each.recommended), key=lambda each: each.name)}
    for purpose in dict.fromkeys([*_ORDER, *(each.purpose for each in others)]):
        groups[purpose] = [each for each in others if each.purpose == purpose]
    parts = ["\n".join([heading, *map(_line, group)]) for heading, group in groups.items() if group]
    return "\n\n".join([*parts, "Brackets say what a method needs. 'lowpet methods NAME' explains its settings."])


def _explanation(method: Method) -> str:
    command = "recon" if isinstance(method, Reconstruction) else "denoise"
    trains = "training" in _needs(method)
    lines = [f"{method.name}: {method.description()}", "", f"Source: {method.reference}"]
    lines += [f"Use: lowpet {command} ... " + ("--model FILE, from a study" if trains else f"--method {method.name}")]
    lines += [f"Needs: {', '.join(needs)}"] if (needs := _needs(method)) else []
    lines += [f"Parameters: {count:,}"] if (count := method.parameter_count()) else []
    lines += ["", "Settings, for --set KEY=VALUE or a study's config:"] * bool(type(method).model_fields)
    for key, value in method.model_dump(mode="json").items():
        lines += [f"  {key} = {json.dumps(value)}"]
        lines += textwrap.wrap(method.about_setting(key), _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _record(method: Method) -> dict[str, Any]:
    return {
        "name": method.name,
        "purpose": method.purpose,
        "summary": method.description().partition("\n")[0],
        "needs": _needs(method),
        "reference": method.reference,
        "parameters": method.parameter_count(),
        "settings": method.model_dump(mode="json"),
    }


@click.command()
@click.argument("name", required=False)
@options.plugin
@options.as_json
def methods(name: str | None, as_json: bool) -> None:
    """List the reconstructions, filters and networks by purpose, or explain one and its settings."""
    chosen = [make_method(Method, {"method": each}) for each in ([name] if name else all_methods())]
    if as_json:
        click.echo(json.dumps(list(map(_record, chosen)), indent=1))
    else:
        click.echo(_explanation(chosen[0]) if name else _listing(chosen))
