"""Requests that read and change the settings of topics, brokers and loggers."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

from kafka.protocol.admin import AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest


class Type(enum.IntEnum):
    TOPIC = 2
    BROKER = 4
    LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


class Operation(enum.IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class Source(enum.IntEnum):
    TOPIC = 1
    BROKER = 2
    CLUSTER = 3
    FILE = 4
    DEFAULT = 5
    LOGGER = 6
    GROUP = 8


Resource = tuple[int, str]
Change = tuple[str, int, str | None]

CLUSTER: Resource = (Type.BROKER, "")


def changes(values: Mapping[str, object]) -> list[Change]:
    """Sets each key, or deletes it where the value is None."""
    return [
        (key, Operation.DELETE, None) if value is None else (key, Operation.SET, str(value))
        for key, value in values.items()
    ]


def alter(*parts: tuple[Resource, Sequence[Change]], version: int = 1, validate_only: bool = False) -> Any:
    part_type = IncrementalAlterConfigsRequest.AlterConfigsResource
    resources = [
        part_type(
            resource_type=kind,
            resource_name=name,
            configs=[
                part_type.AlterableConfig(name=key, config_operation=operation, value=value)
                for key, operation, value in wanted
            ],
        )
        for (kind, name), wanted in parts
    ]
    return IncrementalAlterConfigsRequest(version=version, resources=resources, validate_only=validate_only)


def replace(
    resource: Resource, values: Mapping[str, str | None], version: int = 2, validate_only: bool = False
) -> Any:
    part_type = AlterConfigsRequest.AlterConfigsResource
    configs = [part_type.AlterableConfig(name=key, value=value) for key, value in values.items()]
    part = part_type(resource_type=resource[0], resource_name=resource[1], configs=configs)
    return AlterConfigsRequest(version=version, resources=[part], validate_only=validate_only)


def describe(resource: Resource) -> Any:
    part = DescribeConfigsRequest.DescribeConfigsResource(
        resource_type=resource[0], resource_name=resource[1], configuration_keys=None
    )
    return DescribeConfigsRequest(version=4, resources=[part], include_synonyms=True)
