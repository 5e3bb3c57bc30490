// Splitting a large image into parts that can be fused independently.
//
// A row's reach holds its inner bounds, and those of the fused box that it helped to make. Rows
// whose reaches touch are in one part. A fusion that brings no two parts within reach was exact.
#pragma once

#include "cuda/rescore/pairs.cuh"

namespace detpost::cuda::rescoring {

struct Parts {
  uint32_t per_image = 1;
  Bounds* reaches = nullptr;
  uint32_t* parents = nullptr;  // a forest of the rows that belong together; kNoRow for a root
  uint32_t* of_rows = nullptr;
  uint32_t* lists = nullptr;   // the rows of each part, by rank
  uint32_t* listed = nullptr;  // their number so far, and then whether trees were joined

  __device__ uint32_t root_of(uint32_t row) const {
    for (uint32_t child = kNoRow, parent; (parent = __ldcg(parents + row)) != kNoRow;) {
      if (child != kNoRow) __stcg(parents + child, parent);
      child = row, row = parent;
    }
    return row;
  }

  // For a block: the stretch of `lists` with its part's rows, which lie from `first` up to `end`.
  __device__ uint2 list_own(uint32_t first, uint32_t end) const {
    const uint32_t part = blockIdx.x % per_image;
    uint32_t own = 0;
    for (uint32_t row = first + threadIdx.x; row < end; row += blockDim.x)
      own += of_rows[row] == part;
    __shared__ uint32_t start;
    const uint32_t count = block_prefix(own).total;
    if (threadIdx.x == 0) start = atomicAdd(listed, count);
    for (uint32_t done = 0, row = first + threadIdx.x; done < count; row += blockDim.x) {
      const bool mine = row < end && of_rows[row] == part;
      const Prefix<uint32_t> prefix = block_prefix(uint32_t(mine));
      if (mine) lists[start + done + prefix.before] = row;
      done += prefix.total;
    }
    __syncthreads();
    return {start, start + count};
  }

  __device__ void extend_reach(uint32_t row, const Bounds& by) const {
    const Bounds old = reaches[row];
    reaches[row] = {lesser(old.x1, by.x1), lesser(old.y1, by.y1), greater(old.x2, by.x2),
                    greater(old.y2, by.y2)};
  }
};

// A parent always has a lower row than its child, so there are no circles.
struct JoinTrees {
  Parts parts;

  __device__ void operator()(const Shapes&, uint32_t a, uint32_t b) const {
    while ((a = parts.root_of(a)) != (b = parts.root_of(b))) {
      if (atomicCAS(parts.parents + greater(a, b), kNoRow, lesser(a, b)) == kNoRow)
        parts.listed[1] = 1;
    }
  }
};

static __global__ void deal_trees(Parts parts, int64_t rows) {
  if (thread_row() >= rows) return;
  const uint32_t root = parts.root_of(uint32_t(thread_row()));
  parts.of_rows[thread_row()] = __umulhi(root * 2654435769u, parts.per_image);
}

inline Parts make_parts(Context& context, const RankedRows& rows, uint32_t per_image) {
  return {per_image,
          prepare(context, rows).inners,
          take_ones<uint32_t>(context, rows.count),
          context.take<uint32_t>(rows.count),
          context.take<uint32_t>(rows.count),
          context.take<uint32_t>(2)};
}

// Returns whether any rows have come within reach of each other. The host waits.
inline bool regroup(Context& context, const RankedRows& rows, const Parts& parts) {
  clear(context, parts.listed, 2 * sizeof(uint32_t));
  for_each_touching(context, pair_grid(context, {rows, {}, parts.reaches}), JoinTrees{parts});
  launch(context, by_row(rows.count), deal_trees, parts, rows.count);
  uint32_t joined;
  download(context, &joined, parts.listed + 1, sizeof(joined));
  return joined;
}

}  // namespace detpost::cuda::rescoring
