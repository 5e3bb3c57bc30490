// Overlap matrices on the GPU.
#include "common/iou.h"
#include "cuda/block.cuh"
#include "cuda/launch.cuh"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 256;  // also the columns of a tile
constexpr int kTileRows = 32;  // a bit for each

template <class Real>
__device__ void store(const IouJob& job, int64_t at, Real value) {
  if (job.spec.wide) {
    static_cast<double*>(job.out)[at] = value;
  } else {
    static_cast<float*>(job.out)[at] = float(value);
  }
}

template <class G>
__global__ void __launch_bounds__(kThreads) measure_pairs(const IouJob job) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i >= job.rows_a) return;
  store(job, i,
        overlap_or_zero<G>(job.spec, read_shape<G>(job.spec, job.a, i),
                           read_shape<G>(job.spec, job.b, i)));
}

// The boxes of `a`, then those of `b`.
template <class G>
__global__ void __launch_bounds__(kThreads)
    read_boxes(const IouJob job, typename G::Shape* shapes, Bounds* bounds) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i >= job.rows_a + job.rows_b) return;
  const bool first = i < job.rows_a;
  const auto shape = read_shape<G>(job.spec, first ? job.a : job.b, first ? i : i - job.rows_a);
  shapes[i] = shape;
  bounds[i] = G::core(shape, job.spec.offset, 0);
}

// Most pairs are apart, and get their 0 at the speed of memory. The others are queued, so that
// whole warps work on them.
template <class G>
__global__ void __launch_bounds__(kThreads, 4)
    measure_tiles(const IouJob job, const typename G::Shape* shapes, const Bounds* bounds) {
  __shared__ Bounds row_bounds[kTileRows];
  __shared__ uint16_t queue[kTileRows * kThreads];
  __shared__ uint32_t queued;
  const uint32_t across = uint32_t(divide_up(job.rows_b, kThreads));
  const int64_t top = int64_t(blockIdx.x / across) * kTileRows;
  const int64_t left = int64_t(blockIdx.x % across) * kThreads, column = left + threadIdx.x;
  const int rows = int(lesser<int64_t>(kTileRows, job.rows_a - top));
  if (threadIdx.x < rows) row_bounds[threadIdx.x] = bounds[top + threadIdx.x];
  if (threadIdx.x == 0) queued = 0;
  const Bounds own = column < job.rows_b ? bounds[job.rows_a + column] : Bounds::nowhere();
  __syncthreads();

  uint32_t near = 0;
  if (column < job.rows_b) {
#pragma unroll 8
    for (int row = 0; row < rows; ++row) {
      near |= uint32_t(own.touches(row_bounds[row])) << row;
      store(job, (top + row) * job.rows_b + column, 0.0f);
    }
  }
  for (uint32_t at = near ? atomicAdd(&queued, uint32_t(__popc(near))) : 0; near;) {
    queue[at++] = uint16_t(pop_lowest(near) * kThreads + threadIdx.x);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < queued; i += kThreads) {
    const int64_t a = top + queue[i] / kThreads, b = left + queue[i] % kThreads;
    store(job, a * job.rows_b + b, overlap_or_zero<G>(job.spec, shapes[a], shapes[job.rows_a + b]));
  }
}

}  // namespace

void iou(const IouJob& job, Context& context) {
  with_geometry(job.spec, [&](auto geometry) {
    using G = decltype(geometry);
    if (job.paired) {
      return launch(context, {dim3(divide_up(job.rows_a, kThreads)), kThreads}, measure_pairs<G>,
                    job);
    }
    const int64_t boxes = job.rows_a + job.rows_b;
    auto* shapes = context.take<typename G::Shape>(boxes);
    Bounds* bounds = context.take<Bounds>(boxes);
    launch(context, {dim3(divide_up(boxes, kThreads)), kThreads}, read_boxes<G>, job, shapes,
           bounds);
    const int64_t tiles = divide_up(job.rows_a, kTileRows) * divide_up(job.rows_b, kThreads);
    launch(context, {dim3(tiles), kThreads}, measure_tiles<G>, job, shapes, bounds);
  });
}

}  // namespace detpost::cuda
