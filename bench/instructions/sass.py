"""Compiles a file of kernels and reads its SASS. Needs nvcc, cuobjdump and nvdisasm on PATH, but no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(@!?U?P\d+\s+)?([A-Z0-9_.a-z]+)")
INSTRUCTION_LINE = re.compile(r"/\*[0-9a-f]{4,}\*/\s+.*?;")
NOT_STRAIGHT_LINE = {"conditional BRA", "BRX", "CALL", "BSSY", "LDL", "STL"}


def by_kernel(arch: str, file: str, flags: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        cubin = f"{folder}/kernels.cubin"
        source = str(BENCH / "instructions" / file)
        command = ["nvcc", "-std=c++20", "-O3", "-DNDEBUG", "-cubin", f"-arch=sm_{arch}", source, "-o", cubin]
        subprocess.run([*command, f"-I{BENCH}", f"-I{BENCH.parent / 'include'}", *flags], check=True)
        sass = subprocess.run(["cuobjdump", "-sass", cubin], check=True, capture_output=True, text=True).stdout
    return {body.split()[0]: body for body in sass.split("Function : ")[1:]}


def opcodes(sass: str) -> list[str]:
    """Without their modifiers."""
    found = ((guard, op.split(".")[0]) for guard, op in INSTRUCTION.findall(sass))
    return [f"conditional {op}" if guard and op == "BRA" else op for guard, op in found]


def count(sass: str) -> int:
    """The instructions other than NOP, BRA and EXIT."""
    return sum(op not in ("NOP", "EXIT") and not op.endswith("BRA") for op in opcodes(sass))


def detours(sass: str) -> list[str]:
    """The branches, calls and accesses to local memory."""
    return sorted(NOT_STRAIGHT_LINE.intersection(opcodes(sass)))


def main_path(sass: str) -> str:
    """A kernel up to its EXIT, less the stretches that a branch skips and that call a subroutine."""
    stretches: list[list[str]] = [[]]
    for line in INSTRUCTION_LINE.findall(sass):
        if "BSYNC" in line:
            stretches.append([])
        stretches[-1].append(line)
        if re.search(r"\*/\s+EXIT", line):
            break
        if "BRA" in line:
            stretches.append([])
    return "\n".join(line for stretch in stretches if not any("CALL" in each for each in stretch) for line in stretch)
