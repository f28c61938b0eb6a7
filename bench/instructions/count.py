#!/usr/bin/env python3
"""Prints SASS instruction counts of fp4 beside cuda_fp4.h and CUTLASS, or checks fp4's ceilings.

A count is a kernel's instructions other than NOP, BRA and EXIT, less those of a kernel that only loads and stores the
same words. It is not a time. Needs nvcc, cuobjdump and nvdisasm on PATH, but no GPU.
"""

import argparse
import re
import sys
from pathlib import Path

import sass

OPERATIONS = ["to_half", "to_bf16", "to_float", "to_e4m3", "to_int8", "from_half", "from_bf16", "from_float"]
CEILINGS = {"90": [56, 66, 88, 40, 56, 106, 106, 176], "100a": [16, 64, 48, 32, 56, 48, 48, 16]}
LOOP_CEILINGS = {"quantize": 14, "dequantize": 7}

Listing = dict[str, str]


def main_loop_length(kernel: str) -> int:
    """The instructions of a kernel's longest loop that stores, less the rare stretches that call a subroutine."""
    code = [(int(address, 16), text) for address, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", kernel)]
    goals = {address: int(match[1], 16) for address, text in code if (match := re.search(r"BRA.*0x([0-9a-f]+)", text))}
    stores = [address for address, text in code if "STG" in text]
    loops = [at for at, text in code if at in goals and text[0] == "@" and any(goals[at] <= s <= at for s in stores)]
    end = max(loops, key=lambda at: at - goals[at])
    stretches: list[list[str]] = [[]]
    for address, text in code:
        if goals[end] <= address <= end:
            if address in goals.values() or text.startswith("BSYNC"):
                stretches.append([])
            stretches[-1].append(text)
            if address in goals:
                stretches.append([])
    return sum(len(stretch) for stretch in stretches if not any("CALL" in text for text in stretch))


def loop_counts(arch: str) -> dict[str, float]:
    """Instructions per element in the main loop of each dense NVFP4 kernel, loads, stores and branches included."""
    result = {}
    for name, body in sass.by_kernel(arch, "launchers.cu", []).items():
        if match := re.search(r"direct_tiles.*\d((?:de)?quantize)_tiles", name):
            result[match[1]] = main_loop_length(body) / 16
    return dict(sorted(result.items()))


def counts(listing: Listing) -> dict[str, int]:
    size = {name: sass.count(kernel) for name, kernel in listing.items()}
    return {name: size[name] - size[f"baseline_{name}"] for name in size if f"baseline_{name}" in size}


def print_table(arch: str, results: dict[str, dict[str, int]]) -> None:
    print(f"\n| sm_{arch} | " + " | ".join(op.replace("_", " ") for op in OPERATIONS) + " |")
    print("|---" + "|--:" * len(OPERATIONS) + "|")
    rows = ["x32", "x16", "x8", "x4", "x2", "toward_zero", "upward", "downward", "stochastic16", "stochastic32", "dot"]
    for row in rows:
        for library, result in results.items():
            cells = [str(result.get(f"{row}_{op}", "")) for op in OPERATIONS]
            if any(cells):
                print(f"| {row.replace('_', ' ')}, {library} | " + " | ".join(cells) + " |")


def faults(arch: str, listing: Listing, results: dict[str, dict[str, int]]) -> list[str]:
    """No count may pass a peer's or its own ceiling. Without the hardware cast it must be well below cuda_fp4.h's."""
    ours = results["fp4"]
    ceilings = {name: min(result.get(name, count) for result in results.values()) for name, count in ours.items()}
    lower = dict(zip((f"x32_{op}" for op in OPERATIONS), CEILINGS[arch]))
    if arch == "90":
        cuda = results["cuda_fp4.h"]
        lower = {name: count // (3 if name.startswith("dot") else 2) for name, count in cuda.items()} | lower
    ceilings |= {name: min(ceilings[name], count) for name, count in lower.items()}
    found = [
        f"{name} takes {ours[name]}, above {ceiling}" for name, ceiling in ceilings.items() if ours[name] > ceiling
    ]
    for name in ours:
        if unwanted := sass.detours(listing[name]):
            found.append(f"{name} has {', '.join(unwanted)}")
    return [f"sm_{arch}: {fault}" for fault in found]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", nargs="+", default=list(CEILINGS), help="targets, such as 80 or 120a")
    parser.add_argument("--cutlass", type=Path, help="CUTLASS's include folder")
    parser.add_argument(
        "--check", action="store_true", help="fail on a branch, local memory or a count above its ceiling or a peer's"
    )
    options = parser.parse_args()

    found: list[str] = []
    for arch in options.arch:
        listing = sass.by_kernel(arch, "kernels.cu", ["-DLIBRARY=with_fp4", "-DALL_OPERATIONS"])
        results = {
            "fp4": counts(listing),
            "cuda_fp4.h": counts(sass.by_kernel(arch, "kernels.cu", ["-DLIBRARY=with_cuda"])),
        }
        if options.cutlass:
            flags = ["-DLIBRARY=with_cutlass", "-DWITH_CUTLASS", f"-I{options.cutlass}", "--expt-relaxed-constexpr"]
            results["CUTLASS"] = counts(sass.by_kernel(arch, "kernels.cu", flags))
        print_table(arch, results)
        loops = loop_counts(arch)
        print(
            "\nPer element, bfloat16 and NVFP4: "
            + "; ".join(f"{name} {count:.1f}" for name, count in loops.items())
            + "."
        )
        if options.check and arch == "90":
            found += [f"{name} takes {count}" for name, count in loops.items() if count > LOOP_CEILINGS[name]]
        if options.check and arch in CEILINGS:
            found += faults(arch, listing, results)
    print("\n".join(found), file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
