"""Read a kernel's PTX into instructions whose operands are all numbered registers."""

import re
from pathlib import Path
from typing import NamedTuple

# In the order of `SpecialRegister` in machine.cpp.
SPECIAL_REGISTERS = ("%tid.x", "%laneid", "%ctaid.x", "%nctaid.x")
# These say how to cache, or how far and in what order an access must be seen. The simulator has
# no caches and one order. Any other modifier must be part of an opcode that the machine knows.
HINTS = {"uni", "ca", "cg", "nc", "gpu", "relaxed", "acq_rel"}


class UnknownInstructionError(NotImplementedError):
    """The simulator cannot run this statement. It never skips one."""


class Statement(NamedTuple):
    opcode: str
    operands: list[int]
    guard: int  # the register of a predicate, or -1
    is_negated: bool
    text: str
    source: str  # the file and line of the Python code that it was compiled from


class Program(NamedTuple):
    statements: list[Statement]
    initial_values: list[int]  # of each register
    parameters: list[int]  # their registers, in the order of the kernel's arguments


class _Registers:
    """Gives a register to each name and constant when it is first used."""

    def __init__(self, body, parameters, labels):
        declared = ",".join(re.findall(r"\.reg\s+\.\w+\s+([^;]+);", body))
        patterns = [re.sub(r"<\d+>", r"\\d+", name.strip()) for name in declared.split(",")]
        self.is_declared = re.compile("|".join(["_", *patterns])).fullmatch
        self.symbols = dict.fromkeys([*SPECIAL_REGISTERS, *parameters, "global_smem"], 0) | labels
        self.numbers = {name: number for number, name in enumerate(self.symbols)}
        self.initial_values = list(self.symbols.values())

    def number(self, name):
        if name not in self.numbers:
            self.initial_values.append(self._initial_value(name))
            self.numbers[name] = len(self.numbers)
        return self.numbers[name]

    def _initial_value(self, name):
        if self.is_declared(name):
            return 0xA5A5_A5A5_A5A5_A5A5  # A kernel must not count on zeros.
        if re.fullmatch(r"0[fd][0-9A-F]+", name):  # the bits of a float
            return int(name[2:], 16)
        if re.fullmatch(r"-?(0x[0-9A-Fa-f]+|\d+)U?", name):
            return int(name.removesuffix("U"), 0) % 2**64
        raise UnknownInstructionError(f"The simulator does not know the operand {name!r}.")


def parse(ptx):
    ptx = re.sub(r"//.*", "", ptx)
    head, body = re.search(r"\.entry(.*?)\n\{\n(.*?)\$L__func_end", ptx, re.S).groups()
    files = {n: Path(path).name for n, path in re.findall(r'\.file\s+(\d+)\s+"(.*?)"', ptx)}
    texts, labels = _split_statements(body, files)
    parameters = re.findall(r"\w+_param_\d+", head)
    registers = _Registers(body, parameters, labels)
    statements = [_read_statement(text, source, registers) for text, source in texts]
    return Program(statements, registers.initial_values, list(map(registers.number, parameters)))


def _split_statements(body, files):
    """Return each instruction's text and source line, and the position of each label."""
    body = re.sub(r"(\.loc\s.*|\$L\w+:)", r"\1;", body)  # These alone end without a semicolon.
    texts, labels, source = [], {}, "an unknown line"
    for statement in body.split(";"):
        text = " ".join(statement.lstrip("{} \t\n").split())  # Braces here only scope names.
        if text.startswith(".loc "):
            file, line = text.split()[1:3]
            source = f"{files[file]}:{line}"
        elif text.endswith(":"):
            labels[text[:-1]] = len(texts)
        elif text and not text.startswith((".reg ", ".pragma ")):
            texts.append((text, source))
    return texts, labels


def _read_statement(text, source, registers):
    negation, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(\S+) )?(\S+) ?(.*)", text).groups()
    opcode = ".".join(part for part in opcode.replace("::cta", "").split(".") if part not in HINTS)
    names = []
    for position, operand in enumerate(re.findall(r"\{.*?\}|\[.*?\]|[^,\s]+", rest)):
        parts = re.split(r"[,+]", operand.strip("{}[]").replace(" ", ""))
        if operand.startswith("[") and len(parts) == 1:
            parts.append("0")  # An address is always a base and an offset.
        if opcode.startswith("mov.") and len(parts) > 1:
            opcode = opcode.replace("mov", f"{'pack' if position else 'unpack'}{len(parts)}")
        names += parts
    operands = list(map(registers.number, names))
    guard_register = registers.number(guard) if guard else -1
    return Statement(opcode, operands, guard_register, bool(negation), text, source)
