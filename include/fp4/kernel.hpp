// Everything that a kernel can call: the value types, single blocks, views, shuffles and tiles. It compiles under
// NVRTC.
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/core.hpp"
#include "fp4/view/scaled_view.hpp"
#include "fp4/warp/tile.hpp"
