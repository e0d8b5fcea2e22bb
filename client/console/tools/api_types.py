"""Turns a descriptor set of keymill.v1 on standard input into the TypeScript types of its canonical JSON.

Only the type check needs them, so the build does not run this. Every field is optional, because canonical JSON leaves
out default values.
"""

import sys
from typing import Iterator

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet

Field = FieldDescriptorProto
SCALARS = {Field.TYPE_BOOL: "boolean", Field.TYPE_INT32: "number", Field.TYPE_UINT32: "number",
           Field.TYPE_INT64: "string", Field.TYPE_UINT64: "string", Field.TYPE_STRING: "string",
           Field.TYPE_BYTES: "string"}


def short_name(full_name: str) -> str:
    return full_name.rsplit(".", 1)[1]


def type_of(field: Field, message: DescriptorProto) -> str:
    name = short_name(field.type_name) if field.type_name else SCALARS[field.type]
    for nested in message.nested_type:
        if nested.name == name and nested.options.map_entry:
            return f"Record<string, {type_of(nested.field[1], nested)}>"
    return f"{name}[]" if field.label == Field.LABEL_REPEATED else name


def declarations(file: FileDescriptorProto) -> Iterator[str]:
    for enum in file.enum_type:
        yield f"export type {enum.name} = " + " | ".join(f'"{value.name}"' for value in enum.value) + ";"
    for message in file.message_type:
        fields = " ".join(f"{field.json_name}?: {type_of(field, message)};" for field in message.field)
        yield f"export interface {message.name} {{ {fields} }}"
    for service in file.service:
        methods = " ".join(f"{method.name}: {{ request: {short_name(method.input_type)}; "
                           f"response: {short_name(method.output_type)} }};"
                           for method in service.method if not method.client_streaming)
        yield f"export interface Methods {{ {methods} }}"


if __name__ == "__main__":
    for each in FileDescriptorSet.FromString(sys.stdin.buffer.read()).file:
        print(*declarations(each), sep="\n")
