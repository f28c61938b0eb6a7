// Everything that a kernel can call: the value types, single blocks, views, shuffles and tiles. It compiles under
// NVRTC.
#pragma once

#include "fp4/block/dot.hpp"
#include "fp4/block/hadamard.hpp"
#include "fp4/block/mma_decoder.hpp"
#include "fp4/core.hpp"
#include "fp4/view/grouped_view.hpp"
#include "fp4/warp/mma.hpp"
#include "fp4/warp/quantize.hpp"
#include "fp4/warp/tile.hpp"
