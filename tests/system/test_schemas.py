"""Our schemas describe the same bytes and defaults as the reference's, in every version that it serves."""

import json
import re
import zipfile
from pathlib import Path

import pytest

import schema

FIRST_PRIVATE_KEY = 10000
MESSAGES = schema.load(Path(__file__).parents[2] / "src/protocol/schema")
PRIVATE_APIS = {
    message.name.removesuffix("Request")
    for message in MESSAGES
    if message.kind == "request" and message.key >= FIRST_PRIVATE_KEY
}
PUBLIC = [
    message for message in MESSAGES if re.sub("(Request|Response)$", "", message.name) not in PRIVATE_APIS
]


@pytest.fixture(scope="module")
def reference(reference_jars):
    found = {}
    for path in reference_jars.glob("kafka*.jar"):
        with zipfile.ZipFile(path) as jar:
            for name in jar.namelist():
                if re.fullmatch(r"common/(message|metadata)/\w+\.json", name):
                    spec = json.loads(re.sub(r"(?m)^\s*//.*$", "", jar.read(name).decode()))
                    found[spec["name"]] = spec
    return found


def versions(text):
    return range(0) if text in (None, "none") else schema.parse_versions(text)


def plain_default(default, wire_type):
    text = "" if default is None else str(default).lower()
    if wire_type == "records" or text in ("", "0", "false"):
        return None
    return int(text, 0) if re.fullmatch(r"-?(0x)?[0-9a-f]+", text) else text


def their_layout(spec, fields, version):
    common = {struct["name"]: struct["fields"] for struct in spec.get("commonStructs", [])}
    for field in fields:
        if version in versions(field.get("versions") or field["taggedVersions"]):
            element = field["type"].removeprefix("[]")
            members = field.get("fields") or common.get(element, [])
            yield {
                "name": schema.snake_case(field["name"]),
                "type": field["type"],
                "nullable": version in versions(field.get("nullableVersions")),
                "default": plain_default(field.get("default"), element),
                "tag": int(field["tag"]) if version in versions(field.get("taggedVersions")) else None,
                "inflexible": field.get("flexibleVersions") == "none",
                "members": list(their_layout(spec, members, version)),
            }


def our_layout(message, fields, version):
    for field in fields:
        if version in field.versions:
            element = schema.PRIMITIVES[field.type][1] if field.type in schema.PRIMITIVES else field.type
            yield {
                "name": field.name,
                "type": "[]" * field.array + element,
                "nullable": version in field.nullable,
                "default": plain_default(field.default, element),
                "tag": field.tag if field.tag is None or field.tag < FIRST_PRIVATE_KEY else "private",
                "inflexible": field.inflexible,
                "members": public(our_layout(message, message.structs.get(field.type, []), version)),
            }


def public(layout):
    return [field for field in layout if field["tag"] != "private"]


@pytest.mark.parametrize("message", PUBLIC, ids=lambda message: message.name)
def test_a_schema_matches_the_reference(message, reference):
    spec = reference[message.name]
    request = reference.get(re.sub("Response$", "Request", message.name), spec)
    served = versions(spec["validVersions"])
    if request.get("latestVersionUnstable"):
        served = served[:-1]

    assert message.versions[0] <= served[0]
    assert message.versions[-1] == served[-1]
    assert message.key == (None if message.kind == "response" else spec.get("apiKey"))
    for version in served:
        assert (version >= message.first_flexible) == (version in versions(spec["flexibleVersions"]))
        ours = public(our_layout(message, message.fields, version))
        assert ours == list(their_layout(spec, spec["fields"], version)), f"version {version}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("data A 0\n  x int32 nulable\n", "a.schema:2: unknown option 'nulable'"),
        ("data A 0\n  x int32\n    y int32\n", "a.schema:3: the field belongs to no struct"),
        ("data A 0\n  x int33\n", "'int33', which is no primitive"),
        ("request ARequest 0 key=10000\n", "ARequest has no response"),
    ],
)
def test_a_mistake_in_a_schema_is_named(tmp_path, text, complaint):
    (tmp_path / "a.schema").write_text(text)
    with pytest.raises(schema.SchemaError, match=complaint):
        schema.load(tmp_path)
