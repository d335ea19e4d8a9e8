"""Any request of the reference, made by kafka-python from the schemas in its jar."""

import functools
import sys
import tempfile
import types
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kafka.protocol.api_message import ApiMessage

from harness import programs


@functools.cache
def _classes(api: str) -> tuple[Any, Any]:
    """kafka-python finds the response's class by itself, but does not keep it alive."""
    names = (f"{api}Request", f"{api}Response")
    (jar,) = programs.reference_jars().glob("kafka-clients-*.jar")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(jar) as archive:
        package = Path(folder, f"reference_schemas_of_{api}")
        package.mkdir()
        (package / "__init__.py").touch()
        for name in names:
            (package / f"{name}.json").write_bytes(archive.read(f"common/message/{name}.json"))
        sys.path.append(folder)
        try:
            request, response = (
                types.new_class(name, (ApiMessage,), {"load_json": package.name}) for name in names
            )
        finally:
            sys.path.remove(folder)
    return request, response


def request_class(api: str) -> Any:
    return _classes(api)[0]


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
