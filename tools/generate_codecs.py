"""Writes a header and a codec for each schema: generate_codecs.py SCHEMA_FOLDER OUTPUT_FOLDER BUNDLES."""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from schema import PRIMITIVES, Field, Message, SchemaError, load, snake_case

NOTICE = "// Generated from src/protocol/schema. Do not edit."
OPEN = "namespace skidway::protocol {"
CLOSE = "}  // namespace skidway::protocol"


def is_optional(field: Field) -> bool:
    return bool(field.nullable) and field.type != "records"


def value_type(field: Field) -> str:
    element = PRIMITIVES[field.type][0] if field.type in PRIMITIVES else field.type
    return f"std::vector<{element}>" if field.array else element


def default_value(field: Field) -> str:
    if field.default == "null":
        return "std::nullopt"
    if field.array or field.type not in PRIMITIVES or field.type in ("uuid", "bytes", "records"):
        return f"{value_type(field)}{{}}"
    if field.type == "string":
        return f'std::string("{field.default}")' if field.default else "std::string{}"
    if field.type == "bool":
        return field.default or "false"
    number = field.default or "0"
    return f"{field.type}{{{number}}}" if field.type[0].isupper() else number


def declaration(field: Field) -> str:
    default = default_value(field)
    if is_optional(field):
        return f"std::optional<{value_type(field)}> {field.name} = {default};"
    return f"{value_type(field)} {field.name}{'' if default.endswith('{}') else f' = {default}'};"


def members(name: str, fields: list[Field]) -> Iterator[str]:
    yield from map(declaration, fields)
    yield ""
    yield "void encode(Writer& out, int16_t in_version) const;"
    yield "void decode(Reader& in, int16_t in_version);"
    yield f"bool operator==(const {name}&) const = default;"


def structs_in_order_of_use(message: Message, fields: list[Field]) -> list[str]:
    names: list[str] = []
    for field in fields:
        if field.type in message.structs:
            names += [*structs_in_order_of_use(message, message.structs[field.type]), field.type]
    return list(dict.fromkeys(names))


def api_of(request: Message) -> str:
    return request.name.removesuffix("Request")


def header(message: Message) -> Iterator[str]:
    yield from ("#pragma once", "", '#include "protocol/message.h"')
    if message.kind == "request":
        yield f'#include "protocol/messages/{snake_case(api_of(message))}_response.h"'
    yield from ("", OPEN, "", f"struct {message.name} {{")
    yield f'  static constexpr std::string_view message_name = "{message.name}";'
    yield f"  static constexpr int16_t min_version = {message.versions[0]};"
    yield f"  static constexpr int16_t max_version = {message.versions[-1]};"
    yield f"  static constexpr int16_t first_flexible_version = {message.first_flexible};"
    if message.kind == "request":
        yield f"  static constexpr ApiKey api_key = ApiKey::{snake_case(api_of(message))};"
        yield f"  using Response = {api_of(message)}Response;"
    if message.kind == "record":
        yield f"  static constexpr int16_t record_type = {message.key};"
    for name in structs_in_order_of_use(message, message.fields):
        yield from ("", f"  struct {name} {{")
        yield from (f"    {line}".rstrip() for line in members(name, message.structs[name]))
        yield "  };"
    yield ""
    yield from (f"  {line}".rstrip() for line in members(message.name, message.fields))
    yield from ("};", "", CLOSE)


def conditions(message: Message, versions: range) -> list[str]:
    low = [f"in_version >= {versions[0]}"] if versions[0] > message.versions[0] else []
    high = [f"in_version <= {versions[-1]}"] if versions[-1] < message.versions[-1] else []
    return low + high


def guarded(tests: list[str], statement: str) -> str:
    return f"if ({' && '.join(tests)}) {statement}" if tests else statement


def arguments(message: Message, field: Field) -> str:
    words = [f"this->{field.name}", "fields::Format{in_version, false}" if field.inflexible else "format"]
    if is_optional(field):
        words.append(" && ".join(conditions(message, field.nullable)) or "true")
    return ", ".join(words)


def tagged(fields: list[Field]) -> list[Field]:
    return sorted((field for field in fields if field.tag is not None), key=lambda field: field.tag or 0)


def untagged_calls(message: Message, fields: list[Field], call: str) -> Iterator[str]:
    flexible = f"in_version >= {message.name}::first_flexible_version"
    yield f"  const fields::Format format{{in_version, {flexible}}};"
    for field in fields:
        if field.tag is None:
            statement = f"fields::{call}, {arguments(message, field)});"
            yield "  " + guarded(conditions(message, field.versions), statement)
    yield "  if (!format.flexible) return;"


def encoder(message: Message, owner: str, fields: list[Field]) -> Iterator[str]:
    yield f"void {owner}::encode(Writer& out, int16_t in_version) const {{"
    yield from untagged_calls(message, fields, "put(out")
    for field in tagged(fields):
        tests = [*conditions(message, field.versions), f"this->{field.name} != {default_value(field)}"]
        yield f"  const bool has_tag_{field.tag} = {' && '.join(tests)};"
    yield f"  out.unsigned_varint({' + '.join(['0U', *(f'has_tag_{f.tag}' for f in tagged(fields))])});"
    for field in tagged(fields):
        yield f"  if (has_tag_{field.tag}) fields::put_tagged(out, {field.tag}, {arguments(message, field)});"
    yield from ("}", "")


def decoder(message: Message, owner: str, fields: list[Field]) -> Iterator[str]:
    yield f"void {owner}::decode(Reader& in, int16_t in_version) {{"
    yield from untagged_calls(message, fields, "get(in")
    if tagged(fields):
        yield "  for (fields::Tags tags(in); tags.next();) {"
        for field in tagged(fields):
            tests = [f"tags.tag() == {field.tag}", *conditions(message, field.versions)]
            yield "    " + guarded(tests, f"fields::get(in, {arguments(message, field)});")
        yield "  }"
    else:
        yield "  fields::Tags(in).skip_all();"
    yield from ("}", "")


def source(message: Message) -> Iterator[str]:
    yield f'#include "protocol/messages/{snake_case(message.name)}.h"'
    yield from ("", '#include "protocol/fields.h"', "", OPEN, "")
    owners = {f"{message.name}::{name}": fields for name, fields in message.structs.items()}
    for owner, fields in {**owners, message.name: message.fields}.items():
        yield from encoder(message, owner, fields)
        yield from decoder(message, owner, fields)
    yield CLOSE


def api_keys(requests: list[Message]) -> Iterator[str]:
    yield from ("#pragma once", "", "#include <cstdint>", "", OPEN, "", "enum class ApiKey : int16_t {")
    yield from (f"  {snake_case(api_of(request))} = {request.key}," for request in requests)
    yield from ("};", "", CLOSE)


def api_table(requests: list[Message]) -> Iterator[str]:
    for request in requests:
        yield f'SKIDWAY_API({snake_case(api_of(request))}, "{api_of(request)}", {request.first_flexible})'


def bundle(messages: list[Message], index: int, count: int) -> Iterator[str]:
    """A share of the codecs. A message's share follows from its name, so a new one moves no other."""
    for message in messages:
        if zlib.crc32(message.name.encode()) % count == index:
            yield f'#include "protocol/messages/{snake_case(message.name)}.cc"'


def generate(messages: list[Message], bundles: int) -> dict[str, Iterator[str]]:
    requests = sorted((m for m in messages if m.kind == "request"), key=lambda request: request.key or 0)
    files = {"api_keys.h": api_keys(requests), "api_table.inc": api_table(requests)}
    for message in messages:
        files[f"{snake_case(message.name)}.h"] = header(message)
        files[f"{snake_case(message.name)}.cc"] = source(message)
    for index in range(bundles):
        files[f"bundle_{index + 1}.cc"] = bundle(messages, index, bundles)
    return files


def update(folder: Path, files: dict[str, Iterator[str]]) -> None:
    """Leaves unchanged files alone, so that nothing is compiled again for them."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if path.name not in files:
            path.unlink()
    for name, lines in files.items():
        text = "\n".join([NOTICE, *lines, ""])
        path = folder / name
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


if __name__ == "__main__":
    try:
        update(Path(sys.argv[2]), generate(load(Path(sys.argv[1])), int(sys.argv[3])))
    except SchemaError as error:
        sys.exit(str(error))
