"""Any request of the reference, made by kafka-python from the schemas in its jar."""

import functools
import sys
import tempfile
import types
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from kafka.protocol.api_header import ResponseClassRegistry
from kafka.protocol.api_message import ApiMessage

from harness import programs


@functools.cache
def request_class(api: str) -> Any:
    names = (f"{api}Request", f"{api}Response")
    (jar,) = programs.reference_jars().glob("kafka-clients-*.jar")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(jar) as archive:
        package = Path(folder, f"reference_schemas_of_{api}")
        package.mkdir()
        (package / "__init__.py").touch()
        for name in names:
            (package / f"{name}.json").write_bytes(archive.read(f"common/message/{name}.json"))
        # Otherwise kafka-python's own clients would read their responses with these classes from now on.
        unregistered = mock.patch.object(ResponseClassRegistry, "register_response_class")
        with unregistered, mock.patch.object(sys, "path", [*sys.path, folder]):
            made: list[Any] = [
                types.new_class(name, (ApiMessage,), {"load_json": package.name}) for name in names
            ]
            # Each version is a class too, which is made and registered on first use.
            made[0].response_classes = [made[1][version] for version in range(made[1].max_version + 1)]
    return made[0]


def _filled(container: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    def convert(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [convert(name, each) for each in value]
        if not isinstance(value, dict):
            return value
        inner = container.fields[name].data_class
        return inner(**_filled(inner, value))

    return {name: convert(name, value) for name, value in fields.items()}


def request(api: str, version: int, /, **fields: Any) -> Any:
    """A struct is given as a dict."""
    return request_class(api)(version=version, **_filled(request_class(api), fields))
