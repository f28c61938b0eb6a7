"""Exchanges a model's linear layers with compressed-tensors and gguf, through files, as NVFP4 and MXFP4.

Each package writes a file that fp4 reads from its mapping, and loads one that fp4 encoded. Any value that differs from
the package's own decoding, beyond the one bound in `check_loaded`, is an error. Needs torch, transformers,
compressed-tensors, gguf and ninja.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import extension
import gguf
import numpy as np
import torch
import transformers
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DTYPES = {"U8": torch.uint8, "F8_E4M3": torch.float8_e4m3fn, "BF16": torch.bfloat16, "F32": torch.float32}
ONE = torch.ones(1)
fp4 = torch.ops.fp4

type Tensors = dict[str, torch.Tensor]


def require(holds: object, failure: str) -> None:
    if not holds:
        raise SystemExit(failure)


def report(route: str, values: Tensors, unequal: int = 0) -> None:
    require(values, f"{route}: nothing was compared")
    print(f"| {route} | {len(values)} | {sum(value.numel() for value in values.values()):,} | {unequal:,} |")


def load_model(layers: int | None) -> torch.nn.Module:
    config = transformers.AutoConfig.from_pretrained(MODEL)
    config.num_hidden_layers = layers or config.num_hidden_layers
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, config=config, dtype=torch.bfloat16)


def linear_layers(model: torch.nn.Module) -> dict[str, torch.nn.Linear]:
    return {name: m for name, m in model.named_modules() if isinstance(m, torch.nn.Linear) and name != "lm_head"}


def map_safetensors(path: Path) -> Tensors:
    """Tensors that point into the file's mapping."""
    file = torch.from_numpy(np.memmap(path, mode="c"))
    start = 8 + int(file[:8].view(torch.int64))
    header = json.loads(file[8:start].numpy().tobytes())
    return {
        name: file[start:][slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]]).view(entry["shape"])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def save_compressed(model: torch.nn.Module, scheme: str, folder: Path) -> None:
    """Quantizes and saves with compressed-tensors alone. It leaves finding each block's range to its caller."""
    preset = preset_name_to_scheme(f"{scheme}A16", ["Linear"])
    config = QuantizationConfig(config_groups={"weights": preset}, ignore=["lm_head"])
    apply_quantization_config(model, config)
    for layer in linear_layers(model).values():
        low, high = layer.weight.unflatten(1, (-1, preset.weights.group_size)).aminmax(dim=-1)
        divisor = generate_gparam(low.min(), high.max()) if scheme == "NVFP4" else None
        layer.weight_scale.copy_(calculate_qparams(low, high, preset.weights, divisor)[0])
        if divisor is not None:
            layer.weight_global_scale.copy_(divisor)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


def decode_compressed(file: Tensors, name: str) -> torch.Tensor:
    qdata, scales = file[f"{name}.weight_packed"], file[f"{name}.weight_scale"]
    divisor = file.get(f"{name}.weight_global_scale")
    if divisor is None:
        return fp4.dequantize(qdata, scales.view(torch.float8_e8m0fnu), ONE)
    return fp4.dequantize(qdata, scales, torch.tensor(fp4.from_divisor(divisor.item())))


def check_loaded(route: str, folder: Path, ours: Tensors, scheme: str) -> None:
    """Compares our floats with the bfloat16 weights of the model as transformers and compressed-tensors load it.

    MXFP4 is exact. For NVFP4 they compute code * (S / G), and fp4 code * (S * (1 / G)). That is five float roundings
    between the two, so theirs must be the bfloat16 nearest to a number within 5 * 2^-24 of ours, relative to its size.
    Comparing in float adds a sixth.
    """
    config = transformers.CompressedTensorsConfig(dequantize=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, quantization_config=config)
    slack = 6 * 2**-24 if scheme == "NVFP4" else 0
    unequal = 0
    for name, value in ours.items():
        theirs = model.get_submodule(name).weight
        ends = (value * (1 - slack)).bfloat16(), (value * (1 + slack)).bfloat16()
        require(((theirs == ends[0]) | (theirs == ends[1])).all(), f"{route}: {name} differs")
        unequal += int((theirs != value.bfloat16()).sum())
    report(route, ours, unequal)


def exchange_compressed(model: torch.nn.Module, scheme: str, folder: Path) -> None:
    """Leaves `model` compressed."""
    weights = {name: layer.weight.clone() for name, layer in linear_layers(model).items()}
    theirs, ours = folder / "theirs", folder / "ours"
    save_compressed(model, scheme, theirs)
    file = map_safetensors(theirs / "model.safetensors")
    values = {name: decode_compressed(file, name) for name in weights}
    for name, weight in weights.items():
        require((values[name] - weight).norm() < 0.2 * weight.norm(), f"{name} is far from the model's weights")
    check_loaded(f"{scheme}, compressed-tensors to fp4", theirs, values, scheme)

    # Only the configuration and the tensors that are not quantized come from their checkpoint.
    file = {key: tensor for key, tensor in file.items() if key.rpartition(".")[0] not in weights}
    for name, weight in weights.items():
        qdata, scales, multiplier = fp4.quantize(weight, f"{scheme.lower()}.min_error")
        values[name] = fp4.dequantize(qdata, scales, multiplier)
        file[f"{name}.weight_packed"] = qdata
        file[f"{name}.weight_scale"] = scales if scheme == "NVFP4" else scales.view(torch.uint8)
        if scheme == "NVFP4":
            file[f"{name}.weight_global_scale"] = torch.tensor([fp4.to_divisor(multiplier.item())])
    ours.mkdir()
    shutil.copy(theirs / "config.json", ours)
    save_file(file, ours / "model.safetensors", {"format": "pt"})
    check_loaded(f"{scheme}, fp4 to compressed-tensors", ours, values, scheme)


def through_gguf(path: Path, scheme: str, blocks: Tensors, scales: Tensors) -> dict[str, gguf.ReaderTensor]:
    """Writes rows of blocks and their tensor scales with gguf, and maps the file with its reader."""
    writer = gguf.GGUFWriter(path, "llama")
    for name, rows in blocks.items():
        writer.add_tensor(f"{name}.weight", rows.numpy(), raw_dtype=gguf.GGMLQuantizationType[scheme])
        if scheme == "NVFP4":
            writer.add_tensor(f"{name}.scale", scales[name].numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path, "c").tensors}


def check_gguf(route: str, file: dict[str, gguf.ReaderTensor], ours: dict[str, tuple[torch.Tensor, ...]]) -> None:
    """gguf decodes only the blocks, and leaves the tensor scale to the engine. So each is compared apart, exactly."""
    values = {}
    for name, (qdata, scales, multiplier) in ours.items():
        blocks, scale = file[f"{name}.weight"], file.get(f"{name}.scale")
        values[name] = fp4.dequantize(qdata, scales, ONE)
        theirs = torch.from_numpy(gguf.dequantize(blocks.data, blocks.tensor_type))
        require(torch.equal(values[name], theirs), f"{route}: {name} differs")
        require(multiplier.item() == (scale.data.item() if scale else 1), f"{route}: {name} has another tensor scale")
    report(route, values)


def blocks_by_gguf(weight: torch.Tensor, scheme: str) -> torch.Tensor:
    """gguf has no NVFP4 quantizer, so those blocks are random bytes, other than 0xFF, which as a scale is NaN."""
    kind = gguf.GGMLQuantizationType[scheme]
    if scheme == "NVFP4":
        return torch.randint(0xFF, gguf.quant_shape_to_byte_shape(weight.shape, kind), dtype=torch.uint8)
    return torch.from_numpy(gguf.quantize(weight.float().numpy(), kind))


def exchange_gguf(model: torch.nn.Module, scheme: str, folder: Path) -> None:
    weights = {name: layer.weight for name, layer in linear_layers(model).items()}
    blocks = {name: blocks_by_gguf(weight, scheme) for name, weight in weights.items()}
    scales = {name: torch.rand(1) + 0.5 for name in weights}
    file = through_gguf(folder / "theirs.gguf", scheme, blocks, scales)
    ours = {}
    for name in weights:
        stored, scale = file[f"{name}.weight"], file.get(f"{name}.scale")
        cols, rows = stored.shape.tolist()
        multiplier = torch.from_numpy(scale.data) if scale else None
        ours[name] = fp4.from_gguf(torch.from_numpy(stored.data).view(-1), rows, cols, multiplier)
    check_gguf(f"{scheme}, gguf to fp4", file, ours)

    for name, weight in weights.items():
        ours[name] = fp4.quantize(weight, f"{scheme.lower()}.min_error")
        flat, scales[name] = fp4.to_gguf(*ours[name])
        blocks[name] = flat.view(len(weight), -1)
    check_gguf(f"{scheme}, fp4 to gguf", through_gguf(folder / "ours.gguf", scheme, blocks, scales), ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, help="keep only this many of the model's 30 layers")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    extension.load()
    print("| Route | Matrices | Values | Not equal, within the bound |\n|---|--:|--:|--:|")
    for scheme in ("NVFP4", "MXFP4"):
        model = load_model(options.layers)
        with tempfile.TemporaryDirectory() as folder:
            exchange_gguf(model, scheme, Path(folder))
            exchange_compressed(model, scheme, Path(folder))


if __name__ == "__main__":
    main()
