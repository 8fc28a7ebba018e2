"""Make one source of bands that are stored apart, as files or as the variables of one file."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from msr_batch.imagery.raster import RGB
from msr_batch.imagery.sources.source import Source

Asked = Sequence[int | str] | None  # as --bands gives them
_VARIABLE = re.compile(r"(?:NETCDF|HDF5|ZARR):.*[:/]([^:/]+)", re.IGNORECASE)


def stacked(source: Source, parts: Mapping[str, str], aliases: Mapping[str, str], asked: Asked) -> Source:
    """`parts` has a location for each band's name, and `aliases` that name for each other one.

    Where the choice is unclear the source has every band, so that describing it lists them.
    """
    known = {alias: parts[name] for alias, name in aliases.items() if name in parts} | dict(parts)
    wanted = tuple(map(str, asked or RGB))
    if not set(wanted) <= set(known):
        colours = {name: alias for alias, name in aliases.items() if alias in RGB}
        known = {colours.get(name, name): part for name, part in parts.items()}
        wanted = tuple(known)
    return dataclasses.replace(source, parts=tuple(known[name] for name in wanted), band_names=wanted)


def sources_in(source: Source, images: Sequence[str], asked: Asked) -> list[Source]:
    """Of a file that holds these images. Variables are bands, and anything else is a scene of its own."""
    source = dataclasses.replace(source, entries=())
    variables = {match[1].lower(): image for image in images if (match := _VARIABLE.fullmatch(image))}
    if len(variables) == len(images):
        return [stacked(source, variables, {}, asked)]
    names = (source.name + f"#{number + 1}" * (len(images) > 1) for number in range(len(images)))
    pairs = zip(names, images, strict=True)
    return [dataclasses.replace(source, name=name, parts=(image,)) for name, image in pairs]
