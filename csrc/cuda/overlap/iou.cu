// Overlap matrices on the GPU.
#include "common/overlap/iou.h"
#include "cuda/block.cuh"
#include "cuda/launch.cuh"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 256;  // also the columns of a tile
constexpr int kTileRows = 32;  // a bit for each

template <class Real>
__device__ void store(const IouParams& params, int64_t at, Real value) {
  if (params.spec.wide) {
    static_cast<double*>(params.out)[at] = value;
  } else {
    static_cast<float*>(params.out)[at] = float(value);
  }
}

template <class G>
__global__ void __launch_bounds__(kThreads) measure_pairs(const IouParams params) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i >= params.rows_a) return;
  store(params, i,
        overlap_or_zero<G>(params.spec, read_shape<G>(params.spec, params.a, i),
                           read_shape<G>(params.spec, params.b, i)));
}

// The boxes of `a`, then those of `b`.
template <class G>
__global__ void __launch_bounds__(kThreads)
    read_boxes(const IouParams params, typename G::Shape* shapes, Bounds* bounds) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i >= params.rows_a + params.rows_b) return;
  const bool first = i < params.rows_a;
  const auto shape =
      read_shape<G>(params.spec, first ? params.a : params.b, first ? i : i - params.rows_a);
  shapes[i] = shape;
  bounds[i] = G::inner_bounds(shape, params.spec.offset, 0);
}

// Most pairs are apart, and get their 0 at the speed of memory. The others are queued, so that
// whole warps work on them.
template <class G>
__global__ void __launch_bounds__(kThreads, 4)
    measure_tiles(const IouParams params, const typename G::Shape* shapes, const Bounds* bounds) {
  __shared__ Bounds row_bounds[kTileRows];
  __shared__ uint16_t queue[kTileRows * kThreads];
  __shared__ uint32_t queued;
  const uint32_t across = uint32_t(divide_up(params.rows_b, kThreads));
  const int64_t top = int64_t(blockIdx.x / across) * kTileRows;
  const int64_t left = int64_t(blockIdx.x % across) * kThreads, column = left + threadIdx.x;
  const int rows = int(lesser<int64_t>(kTileRows, params.rows_a - top));
  if (threadIdx.x < rows) row_bounds[threadIdx.x] = bounds[top + threadIdx.x];
  if (threadIdx.x == 0) queued = 0;
  const Bounds own = column < params.rows_b ? bounds[params.rows_a + column] : Bounds::nowhere();
  __syncthreads();

  uint32_t near = 0;
  if (column < params.rows_b) {
#pragma unroll 8
    for (int row = 0; row < rows; ++row) {
      near |= uint32_t(own.touches(row_bounds[row])) << row;
      store(params, (top + row) * params.rows_b + column, 0.0f);
    }
  }
  for (uint32_t at = near ? atomicAdd(&queued, uint32_t(__popc(near))) : 0; near;) {
    queue[at++] = uint16_t(pop_lowest(near) * kThreads + threadIdx.x);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < queued; i += kThreads) {
    const int64_t a = top + queue[i] / kThreads, b = left + queue[i] % kThreads;
    store(params, a * params.rows_b + b,
          overlap_or_zero<G>(params.spec, shapes[a], shapes[params.rows_a + b]));
  }
}

}  // namespace

void iou(const IouParams& params, Context& context) {
  with_geometry(params.spec, [&](auto geometry) {
    using G = decltype(geometry);
    if (params.paired) {
      return launch(context, {dim3(divide_up(params.rows_a, kThreads)), kThreads}, measure_pairs<G>,
                    params);
    }
    const int64_t boxes = params.rows_a + params.rows_b;
    auto* shapes = context.take<typename G::Shape>(boxes);
    Bounds* bounds = context.take<Bounds>(boxes);
    launch(context, {dim3(divide_up(boxes, kThreads)), kThreads}, read_boxes<G>, params, shapes,
           bounds);
    const int64_t tiles = divide_up(params.rows_a, kTileRows) * divide_up(params.rows_b, kThreads);
    launch(context, {dim3(tiles), kThreads}, measure_tiles<G>, params, shapes, bounds);
  });
}

}  // namespace detpost::cuda
