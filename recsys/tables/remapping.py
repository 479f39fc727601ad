"""Turns a shop's own export into a table with our columns, as a mapping says."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from recsys.tables.cells import as_text
from recsys.tables.header import Layout
from recsys.tables.mapping import FileMapping, Source, positions
from recsys.tables.names import OTHER_NAMES, name_key
from recsys.tables.problems import Unreadable, quoted
from recsys.tables.raw import BadRow, RawBatch, RawTable

_OPTION_COLUMNS = ("color", "size", "brand", "gender", "age_group", "condition")


def remapped(raw: RawTable, mapping: FileMapping, layout: Layout) -> RawTable:
    sources = mapping.sources(raw.header, layout.kind)
    if mapping.options:
        sources = {ours: [Source(ours)] for ours in _OPTION_COLUMNS} | sources
    used = (source.column for each in sources.values() for source in each)
    spent = {place for template in used for place in positions(template, raw.header)}
    wanted = {*(column.name for column in layout.known), *layout.renames.values()} - set(sources)
    kept = [
        place
        for place, key in enumerate(map(name_key, raw.header))
        if key in map(name_key, wanted)
        or (mapping.other_columns and place not in spent and key not in map(name_key, sources))
    ]

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        parts = raw.batches(bad_row)
        # A parent may be anywhere in the file.
        for batch in _as_one(list(parts)) if mapping.parent else parts:
            rows = _Rows(raw.header, batch, mapping)
            skipped = rows.filled([]).is_not_null()
            for column, pattern in mapping.skip.items():
                skipped |= rows.text(column).fill_null("").str.contains(pattern)
            if skipped.any():
                layout.notes.add("its mapping skips some rows.", batch.lines.filter(skipped))
            rows.inherit()
            ours = {name: rows.filled(each) for name, each in sources.items()}
            if mapping.options:
                rows.add_options(ours, layout.required[1])
            columns = [*ours.values(), *(batch.columns[place] for place in kept)]
            yield RawBatch(batch.lines, columns).without(skipped)

    return replace(raw, header=[*sources, *(raw.header[place] for place in kept)], batches=batches)


def _as_one(batches: list[RawBatch]) -> Iterator[RawBatch]:
    if batches:
        columns = zip(*(batch.columns for batch in batches), strict=True)
        lines = pl.concat(batch.lines for batch in batches)
        yield RawBatch(lines, [pl.concat(map(as_text, parts)) for parts in columns])


class _Rows:
    """A batch's cells as text, under the file's own names."""

    def __init__(self, header: list[str], batch: RawBatch, mapping: FileMapping) -> None:
        self._header, self._columns, self._mapping = header, batch.columns, mapping
        self._blank = pl.Series(dtype=pl.String).clear(len(batch.lines))
        self._parents = self._blank.cast(pl.UInt32)  # the row of each row's parent
        for key in mapping.known_as if mapping.parent else ():
            keys, wanted = (self.text(name).str.normalize() for name in (key, mapping.parent))
            rows = (keys.is_first_distinct() & keys.is_not_null()).arg_true()
            found = wanted.replace_strict(keys.gather(rows), rows, default=None)
            self._parents = self._parents.fill_null(found.cast(pl.UInt32))

    def text(self, name: str) -> pl.Series:
        """A column or a template. Of several columns that fit a *, the first filled one."""
        if re.search(r"\{.*\}", name):
            parts = enumerate(re.split(r"\{(.*?)\}", name))
            texts = (self.text(part) if odd % 2 else pl.lit(part) for odd, part in parts)
            return as_text(pl.select(pl.concat_str(texts, ignore_nulls=True)).to_series())
        if name.startswith("parent."):
            return self.text(name.removeprefix("parent.")).gather(self._parents)
        places = positions(name, self._header)
        if len(places) > 1 and "*" not in name:
            raise Unreadable(f"two columns are named {quoted(name)}. Rename or remove one.")
        return _first([self._blank, *(as_text(self._columns[place]) for place in places)])

    def filled(self, sources: list[Source]) -> pl.Series:
        """For each row, the first source that gives it a value."""
        return _first([self._blank, *(_edited(self.text(each.column), each) for each in sources)])

    def inherit(self) -> None:
        """Fill empty cells from the parent's."""
        for name in self._mapping.inherit if self._mapping.parent else ():
            for place in positions(name, self._header):
                cells = self._columns[place]
                self._columns[place] = cells.fill_null(cells.gather(self._parents))

    def add_options(self, ours: dict[str, pl.Series], title: str) -> None:
        """An option goes to the column that it names. Any other tells variants' names apart."""
        pairs = (positions(name, self._header) for name in self._mapping.options or ())
        for places in zip(*pairs, strict=False):
            names, values = (as_text(self._columns[place]) for place in places)
            values = values.replace(self._mapping.no_option, None)
            for column in _OPTION_COLUMNS:
                keys = {name_key(column), *OTHER_NAMES.get(column, ())}
                fitting = [name for name in names.drop_nulls().unique() if name_key(name) in keys]
                is_it = names.is_in(fitting).fill_null(False) & ours[column].is_null()
                ours[column] = values.zip_with(is_it, ours[column])
                values = self._blank.zip_with(is_it, values)
            if title in ours:
                spaced = " " + ours[title].str.replace_all(",", " ") + " "
                is_new = ~spaced.str.contains(pl.lit(" " + values + " "), literal=True)
                is_new &= self._parents.is_not_null() | (not self._mapping.parent)
                longer = ours[title] + " " + values
                ours[title] = longer.zip_with(is_new.fill_null(False), ours[title])


def _first(columns: list[pl.Series]) -> pl.Series:
    return pl.select(pl.coalesce(columns)).to_series()


def _edited(text: pl.Series, source: Source) -> pl.Series:
    if source.html:
        text = text.str.replace_all(
            r"(?is)<(style|script)\b.*?</(style|script)>|</?[a-z!][^>]*>", " "
        )
        text = text.map_elements(html.unescape, pl.String).str.replace_all(r"\s+", " ")
    for pattern, replacement in source.replace.items():
        text = text.str.replace_all(pattern, replacement)
    if source.deepest:
        depth = pl.element().str.count_matches(">", literal=True)
        paths = text.str.split(source.deepest)
        text = paths.list.get(paths.list.eval(depth).list.arg_max())
    return as_text(text)
