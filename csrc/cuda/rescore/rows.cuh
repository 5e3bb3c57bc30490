// What the rescoring kernels start from: the ranked rows' shapes, and a thread for each row.
#pragma once

#include "common/rescore/rows.h"
#include "cuda/block.cuh"
#include "cuda/launch.cuh"

namespace detpost::cuda::rescoring {

constexpr int kRowThreads = 128;

inline Grid by_row(int64_t rows) { return {uint32_t(divide_up(rows, kRowThreads)), kRowThreads}; }
__device__ inline int64_t thread_row() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class T>
T* take_zeros(Context& context, int64_t count) {
  T* values = context.take<T>(count);
  clear(context, values, count * sizeof(T));
  return values;
}

template <class T>
T* take_ones(Context& context, int64_t count) {  // every bit set
  T* values = context.take<T>(count);
  fill(context, values, 0xff, count * sizeof(T));
  return values;
}

// The rows with their shapes, and spare slots after those.
struct Prepared {
  RankedRows rows;
  Shapes shapes;
  Bounds* inners;
};

static __global__ void read_shapes(Prepared all) {
  const int64_t row = thread_row();
  if (row >= all.rows.count) return;
  const Bounds inner = all.shapes.read(row, all.rows.boxes, row);
  all.inners[row] = all.rows.is_padding(row) ? Bounds::nowhere() : inner;
}

inline Prepared prepare(Context& context, const RankedRows& rows, int64_t spare_slots = 0) {
  const int64_t units = Shapes::units_for(rows.spec, rows.count + spare_slots);
  const Prepared all = {rows, rows.shapes(context.take<Shapes::Unit>(units)),
                        context.take<Bounds>(rows.count)};
  launch(context, by_row(rows.count), read_shapes, all);
  return all;
}

}  // namespace detpost::cuda::rescoring
