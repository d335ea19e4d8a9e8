"""Reads the schemas of src/protocol/schema.

A message is a line at the margin, and its fields are indented under it:

    request|response|record|data Name VERSIONS [key=N] [flexible=N+]
      name [[]]type [VERSIONS] [nullable[=VERSIONS]] [default=VALUE] [tag=N] [inflexible]

VERSIONS is `3`, `3-5` or `3+`; a field without them is in every version of its parent. `key` is a request's
API key or a record's type. A type that is not in PRIMITIVES is a struct, whose fields are indented under its
first use. Without `default`, a field starts as zero or empty. An `inflexible` field keeps the old length
format in flexible versions. `#` starts a comment.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

NEVER = 32767

# Each type's name in C++, and the type that it travels as.
PRIMITIVES = {
    "bool": ("bool", "bool"),
    "int8": ("int8_t", "int8"),
    "int16": ("int16_t", "int16"),
    "uint16": ("uint16_t", "uint16"),
    "int32": ("int32_t", "int32"),
    "int64": ("int64_t", "int64"),
    "float64": ("double", "float64"),
    "string": ("std::string", "string"),
    "uuid": ("Uuid", "uuid"),
    "bytes": ("Bytes", "bytes"),
    "records": ("runtime::Payload", "records"),
    "ErrorCode": ("ErrorCode", "int16"),
    "NodeId": ("NodeId", "int32"),
    "LeaderEpoch": ("LeaderEpoch", "int32"),
    "Offset": ("Offset", "int64"),
    "BrokerEpoch": ("BrokerEpoch", "int64"),
    "ProducerId": ("ProducerId", "int64"),
}


class SchemaError(Exception):
    pass


@dataclass
class Field:
    name: str
    type: str
    array: bool
    versions: range
    nullable: range
    default: str | None
    tag: int | None
    inflexible: bool


@dataclass
class Message:
    kind: str
    name: str
    versions: range
    key: int | None
    first_flexible: int
    fields: list[Field] = field(default_factory=list)
    structs: dict[str, list[Field]] = field(default_factory=dict)


def snake_case(name: str) -> str:
    boundary = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return re.sub(boundary, "_", name.replace("KRaft", "Kraft")).lower()


def parse_versions(text: str) -> range:
    if text.endswith("+"):
        return range(int(text[:-1]), NEVER)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def parse_options(words: list[str], known: set[str]) -> dict[str, str]:
    options = {name: value for name, _, value in (word.partition("=") for word in words)}
    if unknown := options.keys() - known:
        raise ValueError(f"unknown option '{min(unknown)}'")
    return options


def parse_message(words: list[str]) -> Message:
    kind, name, versions, *rest = words
    options = parse_options(rest, {"key", "flexible"})
    if kind not in ("request", "response", "record", "data"):
        raise ValueError(f"unknown kind of message '{kind}'")
    if ("key" in options) != (kind in ("request", "record")):
        raise ValueError("requests and records have a key, and nothing else does")
    key = int(options["key"]) if "key" in options else None
    first_flexible = parse_versions(options["flexible"]).start if "flexible" in options else NEVER
    return Message(kind, name, parse_versions(versions), key, first_flexible)


def parse_field(words: list[str]) -> Field:
    name, type_name, *rest = words
    versions = parse_versions(rest.pop(0) if rest and rest[0][0].isdigit() else "0+")
    options = parse_options(rest, {"nullable", "default", "tag", "inflexible"})
    return Field(
        name=name,
        type=type_name.removeprefix("[]"),
        array=type_name.startswith("[]"),
        versions=versions,
        nullable=parse_versions(options["nullable"] or "0+") if "nullable" in options else range(0),
        default=options.get("default"),
        tag=int(options["tag"]) if "tag" in options else None,
        inflexible="inflexible" in options,
    )


def parse_file(path: Path) -> list[Message]:
    messages: list[Message] = []
    open_structs: list[list[Field]] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        words = line.partition("#")[0].split()
        depth = (len(line) - len(line.lstrip())) // 2
        try:
            if words and depth == 0:
                messages.append(parse_message(words))
                open_structs = [messages[-1].fields]
            elif words:
                if depth > len(open_structs):
                    raise ValueError("the field belongs to no struct")
                del open_structs[depth:]
                member = parse_field(words)
                open_structs[-1].append(member)
                if member.type not in PRIMITIVES and member.type not in messages[-1].structs:
                    open_structs.append(messages[-1].structs.setdefault(member.type, []))
        except ValueError as error:
            raise SchemaError(f"{path}:{number}: {error}") from error
    return messages


def inconsistencies(messages: list[Message]) -> Iterator[str]:
    names = [message.name for message in messages]
    keys = [message.key for message in messages if message.kind == "request"]
    for message in messages:
        if names.count(message.name) > 1:
            yield f"{message.name} is defined twice"
        if message.kind == "request" and keys.count(message.key) > 1:
            yield f"{message.name} shares its key with another request"
        if message.kind == "request" and message.name.removesuffix("Request") + "Response" not in names:
            yield f"{message.name} has no response"
        for name, fields in message.structs.items():
            if not fields:
                yield f"{message.name} uses '{name}', which is no primitive and has no fields"


def load(folder: Path) -> list[Message]:
    messages = [message for path in sorted(folder.glob("*.schema")) for message in parse_file(path)]
    if problems := list(inconsistencies(messages)):
        raise SchemaError("\n".join(problems))
    return messages
