#!/usr/bin/env python3
"""Prints SASS instruction counts for the functions on blocks, or checks their ceilings.

Counts are for 32 elements, by count.py's method, and leave out the subroutine that only extreme blocks call. They are
not times. Needs nvcc, cuobjdump and nvdisasm on PATH, but no GPU.
"""

import argparse
import sys

import sass

OPERANDS = {"nvfp4_to_bf16": 58, "nvfp4_to_half": 58, "mxfp4_to_bf16": 68, "unscaled_e4m3": 16}
STOCHASTIC = "transformer_engine_fast_stochastic"
CEILINGS = {
    "90": OPERANDS | {"vllm_from_bf16": 295, "standard_from_bf16": 345, STOCHASTIC: 580},
    "100a": OPERANDS | {"vllm_from_bf16": 125, "standard_from_bf16": 190, STOCHASTIC: 180},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail on local memory or a count above its ceiling")
    options = parser.parse_args()

    found: list[str] = []
    counts: dict[str, list[int]] = {}
    for arch, ceilings in CEILINGS.items():
        listing = sass.by_kernel(arch, "blocks.cu", [])
        for name in sorted(name for name in listing if f"baseline_{name}" in listing):
            count = sass.count(sass.main_path(listing[name])) - sass.count(listing[f"baseline_{name}"])
            counts.setdefault(name, []).append(count)
            if count > ceilings.get(name, count):
                found.append(f"sm_{arch}: {name} takes {count}, above {ceilings[name]}")
            allowed = set() if name in OPERANDS else {"conditional BRA", "CALL", "BSSY"}
            if unwanted := set(sass.detours(listing[name])) - allowed:
                found.append(f"sm_{arch}: {name} has {', '.join(unwanted)}")
        fused = sass.by_kernel(arch, "fused.cu", [])
        ours = next(sass.count(sass.main_path(body)) for name, body in fused.items() if "silu" in name) * 2
        by_hand = sass.count(sass.main_path(fused["by_hand"])) * 4
        counts.setdefault("SiLU_times_gate,_whole_kernel", []).append(ours)
        counts.setdefault("the_same_by_hand", []).append(by_hand)
        if ours >= by_hand:
            found.append(f"sm_{arch}: SiLU times gate takes {ours}, and {by_hand} by hand")
    print("| | " + " | ".join(f"sm_{arch}" for arch in CEILINGS) + " |\n|---|--:|--:|")
    for name, row in counts.items():
        print(f"| {name.replace('_', ' ')} | " + " | ".join(map(str, row)) + " |")
    print("\n".join(found), file=sys.stderr)
    return 1 if found and options.check else 0


if __name__ == "__main__":
    sys.exit(main())
