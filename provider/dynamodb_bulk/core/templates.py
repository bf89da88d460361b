"""Attribute templates such as "CUST#{id}". A field is only ever a column's name: nothing in it is evaluated."""

import re
from dataclasses import dataclass
from string import Formatter


@dataclass(frozen=True, slots=True)
class Field:
    column: str
    spec: str

    @property
    def type(self) -> str:
        """What the format needs its input to be."""
        if "%" in self.spec[:-1]:
            return "TIMESTAMP"
        return "N" if self.spec.endswith(tuple("dfxXeE")) else "S"


def parse_template(template: str) -> tuple[str | Field, ...]:
    parts: list[str | Field] = []
    try:
        for literal, column, spec, conversion in Formatter().parse(template):
            if literal:
                parts.append(literal)
            if column is None:
                continue
            field = Field(column, spec or "")
            if not column or conversion or "{" in field.spec:
                raise ValueError("a field is {column} or {column:format}")
            if re.search("[0-9]{5}", field.spec):
                raise ValueError("a width has at most four digits")
            if field.type != "TIMESTAMP":
                format(1 if field.type == "N" else "", field.spec)
            parts.append(field)
    except ValueError as error:
        raise ValueError(f"is no valid template ({error})") from None
    return tuple(parts)
