"""Builds extension.cpp and quantizes every linear layer of gpt2 with it.

It checks the bytes against torchao's, times both, and prints each recipe's weight error and the KL divergence of the
model's outputs on text.txt. Needs torch, torchao, transformers and ninja.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import extension
import torch
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

HERE = Path(__file__).resolve().parent
MODEL = "openai-community/gpt2"
RECIPES = [
    *(f"nvfp4.{name}" for name in ("standard", "torchao", "transformer_engine", "vllm", "min_error")),
    *(f"mxfp4.{name}" for name in ("standard", "even", "ceil", "rceil", "min_error")),
]


def by_torchao(weight: torch.Tensor) -> NVFP4Tensor:
    return NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=per_tensor_amax_to_scale(weight.abs().max()))


def agrees_with_torchao(weight: torch.Tensor) -> bool:
    theirs = by_torchao(weight)
    qdata, scales, scale = torch.ops.fp4.quantize(weight, "nvfp4.torchao")
    searched = torch.ops.fp4.quantize(weight, "nvfp4.min_error")
    decoded = NVFP4Tensor(searched[0], searched[1], 16, torch.float32, searched[2]).dequantize()
    return bool(
        torch.equal(qdata, theirs.qdata)
        and torch.equal(scales.view(torch.uint8), theirs.scale.view(torch.uint8))
        and torch.equal(scale, theirs.per_tensor_scale)
        and torch.equal(decoded, torch.ops.fp4.dequantize(*searched))
    )


def seconds(quantize: Callable[[torch.Tensor], object], weights: list[torch.Tensor]) -> float:
    """The best of three passes over all the weights."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for weight in weights:
            quantize(weight)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, help="also write one layer's weights here as raw float32, for the demo")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    extension.load()
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    layers = [module for module in model.modules() if isinstance(module, Conv1D)]
    # gpt2 stores [in, out], and blocks run along `in`. The output layer shares the embedding's weights.
    weights = [layer.weight.t().contiguous() for layer in layers]

    if options.save:
        weights[0].detach().numpy().tofile(options.save)

    matrices = [*weights, model.lm_head.weight.detach()]
    if not all(agrees_with_torchao(weight) and agrees_with_torchao(weight.bfloat16()) for weight in matrices):
        print("the bytes differ from torchao's", file=sys.stderr)
        return 1
    ours = seconds(lambda weight: torch.ops.fp4.quantize(weight, "nvfp4.torchao"), weights)
    theirs = seconds(by_torchao, weights)
    print(f"{len(matrices)} matrices have torchao's bytes, and torchao decodes their min_error tensors.")
    threads = torch.get_num_threads()
    print(f"{len(weights)} layers, {threads} threads: {ours:.4f} s, torchao {theirs:.3f} s, {theirs / ours:.0f}x\n")

    tokens = AutoTokenizer.from_pretrained(MODEL)(
        " ".join((HERE / "text.txt").read_text().split()), return_tensors="pt"
    )
    exact = model(**tokens).logits[0].log_softmax(-1)
    total = sum(weight.square().sum().item() for weight in weights)
    print(f"| Recipe | Weight error | KL divergence over {len(exact)} tokens |\n|---|--:|--:|")
    for recipe in RECIPES:
        error = 0.0
        for layer, weight in zip(layers, weights):
            decoded = torch.ops.fp4.dequantize(*torch.ops.fp4.quantize(weight, recipe))
            error += (decoded - weight).square().sum().item()
            layer.weight.copy_(decoded.t())
        divergence = (exact.exp() * (exact - model(**tokens).logits[0].log_softmax(-1))).sum(-1).mean().item()
        print(f"| {recipe} | {100 * (error / total) ** 0.5:.2f}% | {divergence:.4f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
