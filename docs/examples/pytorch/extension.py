"""Builds extension.cpp, for the scripts beside it."""

from pathlib import Path

import torch.utils.cpp_extension

HERE = Path(__file__).resolve().parent


def load() -> None:
    """Adds torch.ops.fp4. The build is kept in TORCH_EXTENSIONS_DIR, so only the first script waits for it."""
    torch.utils.cpp_extension.load(
        "fp4_example",
        [str(HERE / "extension.cpp")],
        extra_cflags=["-O2", "-fopenmp"],
        extra_include_paths=[str(HERE.parents[2] / "include")],
        is_python_module=False,
    )
