#!/usr/bin/env python3
"""Reruns the comparisons and rewrites the tables and the plot of docs/performance.md.

    bench/report.py cpu casts instructions
    bench/report.py gpu --from report.md

Each word names a section. `gaps` only prints the CPU's cases that are furthest from a peer and from the limit.
`--from FILE` takes a benchmark's saved output instead of running it; for `gpu` that is the GPU kit's report.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/performance.md"
PEERS = ["cuda_fp4.h", "CUTLASS", "plain C++", "ggml"]

# G elements/s by case and contender. A case is "<operation>/<size>".
Rates = dict[str, dict[str, float]]


def parse(output: str) -> Rates:
    rates: Rates = {}
    for case, contender, rate in re.findall(r"^(\S.*?/.*?)  +(\S.*?) +([\d.]+) G/s", output, re.MULTILINE):
        rates.setdefault(case, {})[contender] = float(rate)
    return rates


def run(program: str) -> str:
    subprocess.run(["cmake", "--preset", "bench"], cwd=ROOT, check=True)
    subprocess.run(["cmake", "--build", "build/bench", "--target", program], cwd=ROOT, check=True)
    return subprocess.run([ROOT / "build/bench/bench" / program], check=True, capture_output=True, text=True).stdout


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "".join("| " + " | ".join(line) + " |\n" for line in lines) + "\n"


def figure(rate: float) -> str:
    return f"{rate:.0f}" if rate >= 100 else f"{rate:.3g}"


def share(rates: dict[str, float], contender: str = "fp4") -> str:
    return f"{figure(rates[contender])} ({100 * rates[contender] / rates['limit']:.0f}%)" if contender in rates else ""


def lead(rates: dict[str, float], peers: list[str] = PEERS) -> str:
    """How many times faster fp4 is than the best of the peers that ran."""
    found = [(rates[peer], peer) for peer in peers if peer in rates]
    return f"{figure(rates['fp4'] / max(found)[0])}x {max(found)[1]}" if found else ""


def operations(rates: Rates, size: str, pattern: str) -> list[str]:
    return [case.split("/")[0] for case in rates if case.endswith(f"/{size}") and re.match(pattern, case)]


def variants(rates: Rates, size: str, pattern: str, names: list[str]) -> str:
    rows = [
        [op, *(share(rates[f"{op}/{size}"], f"fp4 {name}".strip()) for name in names)]
        for op in operations(rates, size, pattern)
    ]
    return table([size, *(name or "plain" for name in names)], rows)


def bulk_tables(rates: Rates) -> str:
    rows = []
    for op in operations(rates, "256x256", "convert|quantize|dequantize"):
        small, large = rates[f"{op}/256x256"], rates[f"{op}/8192x8192"]
        rows.append([op, share(small), share(large), share(small, "fp4 avx2"), share(large, "fp4 avx2"), lead(small)])
    text = table(["", "256x256", "8192x8192", "AVX2, 256x256", "AVX2, 8192x8192", "Lead at 256x256"], rows)
    names = ["fp4", "fp4 swizzled", "fp4 batch of 4", "fp4 2 threads", "fp4 avx2"]
    rows = [
        [f"{op}, {size}", *(share(rates[f"{op}/{size}"], name) for name in names), lead(rates[f"{op}/{size}"])]
        for size in ("4096x4096", "65536x4096", "3072x768", "15625x64")
        for op in operations(rates, size, "matvec")
    ]
    return text + table(["", "plain", "swizzled", "batch of 4", "2 threads", "AVX2", "Lead"], rows)


def layout_tables(rates: Rates) -> str:
    text = ""
    forms = ["", "shifted", "sliced", "transposed", "reversed", "stride 3", "trunc", "equal"]
    for size in ("256x256", "8192x8192"):
        text += variants(rates, size, "copy", forms)
    text += variants(rates, "8192x8192", "move", ["", "swizzling", "to GGUF", "from GGUF"])
    forms = ["misaligned", "sliced", "strided", "transposed", "upward", "stochastic"]
    text += variants(rates, "8192x8192", "forms", forms)
    forms = ["swizzled", "dynamic", "min_error", "stochastic", "misaligned", "transposed", "owning"]
    return text + variants(rates, "8192x8192", "(de)?quantize .* (float|bf16)", forms)


def size_tables(rates: Rates) -> str:
    sizes = ["1x1000", "1x100003", "5001x20", "1563x64", "4x25001", "1001x999", "10000x10000"]
    rows = [
        [op, f"{7 / rates[f'{op}/1x7']['fp4']:.0f}", *(figure(rates[f"{op}/{size}"]["fp4"]) for size in sizes)]
        for op in operations(rates, "1x7", "convert|(de)?quantize (NVFP4 float|MXFP4 bf16)")
    ]
    text = table(["", "1x7, ns a call", *sizes], rows)
    growth = {case.removeprefix("growth: ").split("/")[0]: r for case, r in rates.items() if "growth" in case}
    rows = [
        [op, *(f"{10 * r['limit'] / r[f'fp4 10x {side}']:.1f}x" for side in ("rows", "columns"))]
        for op, r in growth.items()
    ]
    return text + table(["Time against 6400x6250", "10 times the rows", "10 times the columns"], rows)


def build_tables(rates: Rates) -> str:
    text = variants(rates, "100x1024", "builds", ["clang", "from .cu", "single header"]).replace("builds: ", "")
    names = ["fp4", "fp4 x2", "fp4 x8", "fp4 x32", "plain C++", "cuda_fp4.h", "CUTLASS"]
    rows = [
        [f"{op.removeprefix('cast loop ')}, {flags}", *(figure(r[name]) if name in r else "" for name in names)]
        for flags in ("-O2", "-O3 native")
        for op in operations(rates, flags, "cast loop")
        for r in [rates[f"{op}/{flags}"]]
    ]
    return text + table(["A loop of casts", "one number", "`_x2`", "`_x8`", "`_x32`", *names[4:]], rows)


def cpu_section(rates: Rates) -> str:
    return (
        f"{bulk_tables(rates)}### Layouts and options\n\n{layout_tables(rates)}"
        f"### Sizes\n\n{size_tables(rates)}### Builds, and casts in your own loop\n\n{build_tables(rates)}"
    )


def gaps(rates: Rates) -> str:
    """The cases where fp4 is less than twice a peer, and then the 50 that are furthest from the limit."""
    leads = [(r["fp4"] / r[peer], case, peer) for case, r in rates.items() for peer in PEERS if peer in r]
    shares = [
        (rate / r["limit"], case, name)
        for case, r in rates.items()
        for name, rate in r.items()
        if "limit" in r and name.startswith("fp4") and "portable" not in name
    ]
    lines = [f"{ratio:.2f}x {peer}: {case}" for ratio, case, peer in sorted(leads) if ratio < 2]
    return "\n".join(lines + [f"{ratio:.1%} of the limit: {case}/{name}" for ratio, case, name in sorted(shares)[:50]])


def plot(rates: Rates) -> str:
    """Bars for fp4 and the best peer, as shares of the limit, for the conversions in cache."""
    cases = [(op, rates[f"{op}/256x256"]) for op in operations(rates, "256x256", "convert (?!.*(double|e5m2))")]
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20">G elements/s in cache; the full width is the limit</text>',
    ]
    for i, (op, case) in enumerate(cases):
        best = max((case[peer], peer) for peer in PEERS if peer in case)
        parts.append(f'<text x="10" y="{54 + 40 * i}">{op.removeprefix("convert ")}</text>')
        for top, colour, (rate, name) in ((34 + 40 * i, "#1f6feb", (case["fp4"], "fp4")), (50 + 40 * i, "#999", best)):
            width = 400 * rate / case["limit"]
            parts.append(f'<rect x="110" y="{top}" width="{width:.0f}" height="14" fill="{colour}"/>')
            parts.append(f'<text x="{116 + width:.0f}" y="{top + 12}">{name} {figure(rate)}</text>')
    size = f'width="640" height="{40 + 40 * len(cases)}" font-family="sans-serif" font-size="13"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(parts) + "\n</svg>\n"


def script_output(name: str, *arguments: str) -> str:
    command = [sys.executable, str(ROOT / "bench/instructions" / name), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def cpu_rates(saved: Path | None) -> tuple[str, Rates]:
    """The instruction set, and the rates."""
    output = saved.read_text() if saved else run("bench_cpu")
    if not (rates := parse(output)):
        sys.exit(f"bench_cpu measured nothing: {output}")
    return output.splitlines()[0].removeprefix("# "), rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="+", choices=["cpu", "gpu", "casts", "instructions", "gaps"])
    parser.add_argument("--from", dest="saved", type=Path)
    parser.add_argument("--cutlass", help="CUTLASS's include folder, for the instruction counts")
    options = parser.parse_args()

    for section in options.sections:
        if section == "gaps":
            print(gaps(cpu_rates(options.saved)[1]))
            continue
        if section == "casts":
            text = script_output("casts.py", "--lanes", "2", "16")
        elif section == "instructions":
            text = script_output("count.py", *(["--cutlass", options.cutlass] if options.cutlass else []))
        elif section == "gpu":
            text = options.saved.read_text() if options.saved else run("bench_gpu")
            if not text.startswith("These ran on") or "too small" in text:
                sys.exit(f"That has no GPU times:\n{text}")
        else:
            isa, rates = cpu_rates(options.saved)
            text = f"These ran on {isa}.\n\n{cpu_section(rates)}"
            (ROOT / "docs/performance.svg").write_text(plot(rates))
        before, rest = PAGE.read_text().split(f"<!-- {section} -->\n")
        PAGE.write_text(f"{before}<!-- {section} -->\n{text.strip()}\n\n{rest[rest.index('<!-- end -->') :]}")


if __name__ == "__main__":
    main()
