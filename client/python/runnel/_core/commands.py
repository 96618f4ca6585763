"""Commands as the bytes that go on the wire.

Building and copying protobuf's objects would take a third of the client's time for each chunk. So a
command is serialised once, and the few fields around it are written here.
"""

from functools import lru_cache
from typing import TypeAlias

from runnel.v1 import runnel_pb2 as pb

Action: TypeAlias = tuple[int, bytes]
"""A numbered command, as its field in Command and its message. That lacks only `sequence`."""

_VARINT, _COUNTED = 0, 2
_ONE_BYTE = [bytes([value]) for value in range(256)]


def varint(value: int) -> bytes:
    if value < 128:
        return _ONE_BYTE[value]
    return _ONE_BYTE[value & 127 | 128] + varint(value >> 7)


@lru_cache(maxsize=1024)
def header(field: int, size: int) -> bytes:
    """What goes in front of a message or of bytes."""
    return varint(field << 3 | _COUNTED) + varint(size)


# It is field 1 of each numbered command.
_SEQUENCE = varint(pb.Chunk.SEQUENCE_FIELD_NUMBER << 3 | _VARINT)


def action_of(command: pb.Command) -> Action:
    ((field, message),) = command.ListFields()
    return field.number, message.SerializeToString()


def numbered(action: Action, sequence: int) -> bytes:
    """A Command, which lacks only `stream`."""
    field, message = action
    number = _SEQUENCE + varint(sequence)
    return header(field, len(number) + len(message)) + number + message


def is_get_state(command: bytes) -> bool:
    return command[0] >> 3 == pb.Command.GET_STATE_FIELD_NUMBER


@lru_cache(maxsize=4096)
def envelope(stream: int, size: int) -> bytes:
    """What goes in front of such a command, of that size, in a StreamRequest."""
    number = pb.Command(stream=stream).SerializeToString()
    return header(pb.StreamRequest.COMMANDS_FIELD_NUMBER, len(number) + size) + number
