#!/usr/bin/env python3
"""Reruns the comparisons and rewrites the tables and the plot of docs/performance.md.

    bench/report.py cpu casts instructions blocks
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


def cpu_section(rates: Rates) -> str:
    rows = []
    for op in operations(rates, "256x256", r"convert (fp4 to )?(float|bf16)|(de)?quantize ..FP4 float"):
        small, large = rates[f"{op}/256x256"], rates[f"{op}/8192x8192"]
        rows.append([op, figure(small["fp4"]), lead(small), share(large), figure(small["fp4 avx2"])])
    text = table(["", "In cache", "Lead", "Out of cache", "AVX2, in cache"], rows)
    rows = [
        [op, figure(small["fp4"]), lead(small), share(large), lead(large)]
        for op in operations(rates, "4096x4096", "matvec")
        for small, large in [(rates[f"{op}/4096x4096"], rates[f"{op}/65536x4096"])]
    ]
    text += table(["One vector", "4096x4096", "Lead", "65536x4096", "Lead"], rows)
    forms = ["swizzled", "transposed", "dynamic", "min_error", "stochastic"]
    case = rates["quantize NVFP4 float/8192x8192"]
    costs = [f"{case['fp4'] / case[f'fp4 {form}']:.1f}x" for form in forms]
    return text + table(["Time against the plain call", *forms], [["quantize NVFP4 float, out of cache", *costs]])


def only_rows(text: str, pattern: str) -> str:
    """Markdown without the rows of its tables whose first cell does not match."""
    lines = text.splitlines()
    return "\n".join(
        line
        for line, below in zip(lines, [*lines[1:], ""], strict=True)
        if not line.startswith("| ") or below.startswith("|--") or re.match(pattern, line[2:])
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
    parser.add_argument("sections", nargs="+", choices=["cpu", "gpu", "casts", "instructions", "blocks", "gaps"])
    parser.add_argument("--from", dest="saved", type=Path)
    parser.add_argument("--cutlass", help="CUTLASS's include folder, for the instruction counts")
    options = parser.parse_args()

    for section in options.sections:
        if section == "gaps":
            print(gaps(cpu_rates(options.saved)[1]))
            continue
        if section == "casts":
            text = script_output("casts.py")
        elif section == "blocks":
            text = script_output("blocks.py")
        elif section == "instructions":
            text = script_output("count.py", *(["--cutlass", options.cutlass] if options.cutlass else []))
            text = only_rows(text, "x32|dot")
        elif section == "gpu":
            text = options.saved.read_text() if options.saved else run("bench_gpu")
            if not text.startswith("These ran on") or "too small" in text:
                sys.exit(f"That has no GPU times:\n{text}")
            text = only_rows(text, r"matvec NVFP4.*(28672x8192|4096x14336)|(?!matvec|.*(half|float)).*16384x16384")
            text = text.partition("| Check |")[0]
        else:
            isa, rates = cpu_rates(options.saved)
            text = f"These ran on {isa}.\n\n{cpu_section(rates)}"
            (ROOT / "docs/performance.svg").write_text(plot(rates))
        before, rest = PAGE.read_text().split(f"<!-- {section} -->\n")
        PAGE.write_text(f"{before}<!-- {section} -->\n{text.strip()}\n\n{rest[rest.index('<!-- end -->') :]}")


if __name__ == "__main__":
    main()
