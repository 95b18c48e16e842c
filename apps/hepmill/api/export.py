"""Feature files and result tables as Parquet or CSV."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import csv, parquet

from hepmill.formats.features import read_features, read_metadata
from hepmill.report.tables import write_csv
from hepmill.store.output_directory import write_output_file

if TYPE_CHECKING:
    import pandas as pd

ROWS_PER_BLOCK = 200_000
FEATURES_DIRECTORY = "features"
FORMAT_SUFFIXES = (".h5", ".hdf5", ".csv", ".parquet")


def export_feature_file(
    source: Path, output: Path | None, export_format: str, *, force: bool
) -> Path:
    """Convert the feature file `source` to `export_format`, and return the new file's path.

    `output` is a file or a directory, by default that of `source`. `force` allows replacing a file
    of the user's.
    """
    target = output or source
    if target.is_dir():
        target /= source.name
    if target.suffix.lower() in FORMAT_SUFFIXES:  # any other dot is part of the name
        target = target.with_suffix("")
    target = target.with_name(f"{target.name}.{export_format}")
    with write_output_file(target, "export", force=force, inputs=[source]) as temporary_path:
        _convert_feature_file(source, temporary_path, export_format)
    return target


def list_export_names(
    sample_names: Iterable[str], table_names: Iterable[str], export_format: str
) -> list[str]:
    """Return the relative paths of `sample_names` and `table_names` in `export_format`."""
    stems = [*(f"{FEATURES_DIRECTORY}/{name}" for name in sample_names), *table_names]
    return [f"{stem}.{export_format}" for stem in stems]


def export_tables(
    feature_paths: Mapping[str, Path],
    tables: Mapping[str, pd.DataFrame],
    directory: Path,
    export_format: str,
) -> list[Path]:
    """Write each of `feature_paths` and `tables` to the empty `directory`, in `export_format`.

    An empty table is skipped. Return the paths that were written.
    """
    paths = []
    (directory / FEATURES_DIRECTORY).mkdir()
    for name, source in feature_paths.items():
        path = directory / FEATURES_DIRECTORY / f"{name}.{export_format}"
        _convert_feature_file(source, path, export_format)
        paths.append(path)
    for name, indexed_table in tables.items():
        table = indexed_table.reset_index(drop=indexed_table.index.name is None)
        if not len(table):
            continue
        path = directory / f"{name}.{export_format}"
        if export_format == "csv":
            write_csv(table, path)
        else:
            table.to_parquet(path)
        paths.append(path)
    return paths


def _convert_feature_file(source: Path, target: Path, export_format: str) -> None:
    """Copy `source` to `target` in blocks. Parquet keeps the units, cutflow and provenance."""
    metadata = read_metadata(source)
    attributes = {name: json.dumps(value) for name, value in metadata.attributes.items()}
    schema = pa.table(read_features(source, rows=slice(0, 0))).schema.with_metadata(attributes)
    if export_format == "csv":
        writer = csv.CSVWriter(str(target), schema)
    else:
        # Floats rarely repeat, so dictionary encoding would only cost time and space.
        integer_columns = [field.name for field in schema if field.type == pa.int32()]
        writer = parquet.ParquetWriter(str(target), schema, use_dictionary=integer_columns)
    with writer:
        for start in range(0, metadata.row_count, ROWS_PER_BLOCK):
            columns = read_features(source, rows=slice(start, start + ROWS_PER_BLOCK))
            writer.write_table(pa.table(columns, schema))
