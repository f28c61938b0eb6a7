#!/usr/bin/env python3
"""Prints the SASS instruction counts of whole kernels that cast, with fp4 and with CUDA's intrinsics.

A count includes the kernel's addressing, loads and stores. It is not a time.
"""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import geometric_mean

import sass

# In the order of casts.cu, with the bits of a lane.
TYPES = {
    "float": 32,
    "half": 16,
    "bf16": 16,
    "e4m3": 8,
    "e5m2": 8,
    "FP4": 4,
    "int8": 8,
    "e2m3": 8,
    "e3m2": 8,
    "e8m0": 8,
}
MODES = ["", " toward zero", " upward"]
MATH = ["min", "max", "abs"]
NAMES = list(TYPES)


@dataclass
class Case:
    name: str
    ours: int
    cuda: int
    faults: list[str]


def modes_for(target: str) -> list[int]:
    """Those that CUDA has too."""
    return {"int8": [0, 1], "e8m0": [1, 2]}.get(target, [0])


def accesses(lanes: int, type_name: str) -> int:
    return -(-lanes * TYPES[type_name] // 128)


def judge(name: str, ours: str, cuda: str, loads: int, stores: int) -> Case:
    case = Case(name, sass.count(ours), sass.count(cuda), [f"has {detour}" for detour in sass.detours(ours)])
    allowed = 2.5 if name.endswith("to e5m2") else 1.25  # CUDA saturates, and fp4 overflows to infinity
    if case.ours > allowed * case.cuda:
        case.faults.append(f"takes {case.ours}, against {case.cuda} with CUDA's intrinsics")
    if sass.opcodes(ours).count("LDG") > loads or sass.opcodes(ours).count("STG") > stores:
        case.faults.append("splits an operand into narrow accesses")
    return case


def measure(arch: str, lanes: int) -> list[Case]:
    pairs = [(to, source) for to in range(len(NAMES)) for source in range(len(NAMES)) if to != source]
    casts = [(to, source, mode) for to, source in pairs for mode in modes_for(NAMES[to])]
    maths = [(NAMES.index(name), operation) for name in ("half", "bf16") for operation in range(len(MATH))]
    with tempfile.NamedTemporaryFile("w", suffix=".inc") as file:
        print(*(f"CAST{case}" for case in casts), *(f"MATH{case}" for case in maths), file=file, flush=True)
        kernels = sass.by_kernel(arch, "casts.cu", [f"-DLANES={lanes}", f'-DCASES="{file.name}"'])
    found = {
        (match[1], *map(int, re.findall(r"\d+", match[2]))): body
        for name, body in kernels.items()
        if (match := re.search(r"_with_(fp4|cuda)I((?:Li\d+E)+)", name))
    }

    def case(name: str, key: tuple[int, ...], loads: int, stores: int) -> Case:
        return judge(name, found["fp4", *key], found["cuda", *key], loads, stores)

    cases = [
        case(
            f"{NAMES[x]} to {NAMES[y]}{MODES[mode]}", (y, x, mode), accesses(lanes, NAMES[x]), accesses(lanes, NAMES[y])
        )
        for y, x, mode in casts
    ]
    words = accesses(lanes, "half")
    cases += [case(f"{MATH[op]} of {NAMES[x]}", (x, op), 2 * words, words) for x, op in maths]
    cases[0].faults += [
        f"(and {name}) splits an operand into narrow accesses"
        for name, body in kernels.items()
        if "foreign" in name and (sass.opcodes(body).count("LDG") > 1 or sass.opcodes(body).count("STG") > 1)
    ]
    return cases


def summary(arch: str, lanes: int, cases: list[Case]) -> str:
    ahead = sum(case.ours < case.cuda for case in cases)
    behind = sum(case.ours > case.cuda for case in cases)
    worst = max((case for case in cases if not case.name.endswith("to e5m2")), key=lambda case: case.ours / case.cuda)
    lead = geometric_mean(case.cuda / case.ours for case in cases)
    cells = [f"sm_{arch}", lanes, ahead, len(cases) - ahead - behind, behind, f"{lead:.2f}x"]
    return "| " + " | ".join(map(str, cells)) + f" | {worst.name}: {worst.ours} / {worst.cuda} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", nargs="+", default=["80", "90", "100a"], help="targets, such as 89 or 120a")
    parser.add_argument("--lanes", nargs="+", type=int, default=[16])
    parser.add_argument("--all", action="store_true", help="print every case")
    parser.add_argument(
        "--check", action="store_true", help="fail on a branch, a narrow access or a count too far above CUDA's"
    )
    options = parser.parse_args()

    runs = [(arch, lanes) for arch in options.arch for lanes in options.lanes]
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(runs, pool.map(lambda run: measure(*run), runs), strict=True))
    print("| Target | Lanes | Fewer | As many | More | CUDA / fp4, geometric mean | Worst but to e5m2, fp4 / CUDA |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for (arch, lanes), cases in results.items():
        print(summary(arch, lanes, cases))
    faults = []
    for (arch, lanes), cases in results.items():
        for case in cases:
            if options.all:
                print(f"sm_{arch} x{lanes} {case.name}: {case.ours} / {case.cuda}")
            faults += [f"sm_{arch} x{lanes}: {case.name} {fault}" for fault in case.faults]
    if options.check and faults:
        print(*faults, sep="\n", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
