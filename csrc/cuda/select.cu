// Reading scores: once, in the network's own layout and type, by the whole GPU.
#include "common/score.h"
#include "cuda/rank.cuh"
#include "cuda/segments.cuh"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kInFlight = 12;  // loads for each thread; 8 threads then cover COCO's classes at once

// A block takes a tile of one level's rows, and `slices` threads share the classes of a row.
struct Tiling {
  int slices;
  uint32_t first_tile[kMaxLevels + 1];  // of each level, within an image
  float raw_floor;
};

// Reads the classes `first`, `first + step` and so on. NaN stands for those from `last` on.
__device__ inline void read_classes(const View& view, int64_t row, uint32_t first, uint32_t step,
                                    uint32_t last, float (&raw)[kInFlight]) {
  const auto read = [&](auto element) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t category = first + i * step;
      raw[i] = category < last ? element(row + category * view.column) : bit_cast<float>(~0u);
    }
  };
  if (!view) {
    read([](int64_t) { return 1.0f; });
  } else if (view.dtype == Dtype::kFloat32) {
    read([&](int64_t at) { return view.as<float>()[at]; });
  } else if (view.dtype == Dtype::kFloat16) {
    read([&](int64_t at) { return widen_float16(view.as<uint16_t>()[at]); });
  } else {
    read([&](int64_t at) { return view.number(at); });
  }
}

// Reserves `count` places in a segment's list, with one atomic for the warp if it can.
__device__ inline Key* reserve(const Head& head, const Candidates& candidates, uint32_t segment,
                               uint32_t count) {
  if (!__any_sync(kAllLanes, count)) return nullptr;
  uint32_t at = 0;
  if (head.row_starts && __any_sync(kAllLanes, segment != __shfl_sync(kAllLanes, segment, 0))) {
    if (count) at = atomicAdd(&candidates.counts[segment], count);
  } else {
    const Prefix<uint32_t> prefix = warp_prefix(count);
    if (lane_index() == 0) at = atomicAdd(&candidates.counts[segment], prefix.total);
    at = __shfl_sync(kAllLanes, at, 0) + prefix.before;
  }
  return candidates.keys + candidates.start(head, segment) + at;
}

// The key of the row's highest raw value among the classes from `first` up to `last`, with its
// class as the position. kNoKey if there is none.
__device__ inline Key best_of_row(const View& view, int64_t row, uint32_t first, uint32_t last,
                                  int slice, int slices, Key* row_keys) {
  float top = 0;
  uint32_t best = ~0u;
  for (uint32_t category = first + slice; category < last; category += kInFlight * slices) {
    float raw[kInFlight];
    read_classes(view, row, category, slices, last, raw);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (best == ~0u ? raw[i] == raw[i] : raw[i] > top) top = raw[i], best = category + i * slices;
    }
  }
  Key key = best == ~0u ? kNoKey : make_key(top, best);
  if (slices == 1) return key;
  row_keys[slice] = key;
  __syncthreads();
  for (int i = 0; i < slices; ++i) key = lesser(key, row_keys[i]);
  __syncthreads();
  return key;
}

__global__ void __launch_bounds__(kThreads)
    select_scores(const __grid_constant__ Head head, const __grid_constant__ Tiling tiling,
                  const float threshold, const Candidates candidates) {
  __shared__ Key slice_keys[2 * kThreads];
  __shared__ float totals[kThreads];

  const uint32_t tiles = tiling.first_tile[head.level_count], tile = blockIdx.x % tiles;
  int level_index = 0;
  while (tile >= tiling.first_tile[level_index + 1]) ++level_index;
  const Level& level = head.levels[level_index];
  const View& view = level.scores;

  // Neighbouring threads read neighbouring elements: of one row's classes, or of one plane.
  const int slices = tiling.slices, tile_rows = kThreads / slices;
  const bool by_class = magnitude(view.column) < magnitude(view.cell) && head.classes > 1;
  const int slice = by_class ? threadIdx.x % slices : threadIdx.x / tile_rows;
  const int local = by_class ? threadIdx.x / slices : threadIdx.x % tile_rows;
  const uint32_t rows = uint32_t(level.rows());
  const uint32_t index = (tile - tiling.first_tile[level_index]) * tile_rows + local;
  const bool present = index < rows;
  const uint32_t at = lesser(index, rows - 1);
  Place place = place_of(level, blockIdx.x / tiles, at);
  if (!by_class && level.anchors_per_cell > 1) {
    place.cell = at % uint32_t(level.cells), place.anchor = at / uint32_t(level.cells);
  }
  if (head.row_starts) place.image = count_below(head.row_starts + 1, head.images, place.cell + 1);
  const uint32_t segment =
      uint32_t(place.image) * candidates.per_image + (candidates.per_image > 1 ? level_index : 0);
  const uint32_t position =
      (level.first_row + uint32_t(place.cell) * level.anchors_per_cell + place.anchor) *
      head.classes;
  const int64_t row = place.in(view);
  Key* row_keys = slice_keys + local * (slices + 1);  // padded against bank conflicts

  RowTerms terms;
  terms.weight = row_weight(head, level, place);
  if (head.activation == Activation::kSoftmax) {
    terms.peak = score_of(best_of_row(view, row, 0, head.classes, slice, slices, row_keys));
    if (slice == 0) {
      float total = 0;
      for (uint32_t category = 0; category < head.classes; category += kInFlight) {
        float raw[kInFlight];
        read_classes(view, row, category, 1, head.classes, raw);
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          if (category + i < head.classes) total += softmax_term(raw[i], terms.peak);
        }
      }
      totals[local] = total;
    }
    __syncthreads();
    terms.total = totals[local];
  }

  if (head.candidates_per_row() == 1) {
    const Key best =
        best_of_row(view, row, head.first_class, head.last_class, slice, slices, row_keys);
    const float score = class_score(head, score_of(best), terms);
    const bool passes = present && slice == 0 && best != kNoKey && score >= threshold;
    Key* out = reserve(head, candidates, segment, passes);
    if (passes) *out = make_key(score, position + position_of(best));
    return;
  }
  for (uint32_t first = head.first_class; first < head.last_class; first += kInFlight * slices) {
    float scores[kInFlight];
    read_classes(view, row, first + slice, slices, head.last_class, scores);
    uint32_t passing = 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (!(scores[i] >= tiling.raw_floor)) continue;
      scores[i] = class_score(head, scores[i], terms);
      passing |= uint32_t(present && scores[i] >= threshold) << i;
    }
    Key* out = reserve(head, candidates, segment, __popc(passing));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (passing >> i & 1) *out++ = make_key(scores[i], position + first + slice + i * slices);
    }
  }
}

constexpr int kJoinThreads = 1024;

__global__ void __launch_bounds__(kJoinThreads)
    keep_best_of_levels(const __grid_constant__ Head head, const int64_t top_n,
                        const Candidates levels, const Candidates joined) {
  __shared__ RankMemory<kJoinThreads> memory;
  const uint32_t count = levels.counts[blockIdx.x], image = levels.image_of(blockIdx.x);
  const Key* keys = levels.keys + levels.start(head, blockIdx.x);
  if (top_n == 0) return;
  Key ceiling = kNoKey - 1;
  if (count > top_n) ceiling = find_ceiling(keys, count, 0, top_n, top_n, memory);
  copy_between<kJoinThreads>(keys, count, 0, ceiling, joined.keys + joined.start(head, image),
                             &joined.counts[image]);
}

}  // namespace

void select(const Job& job, Context& context, const Candidates& candidates) {
  const Head& head = job.head;
  Tiling tiling = {1, {}, raw_floor(head, job.rule.score_threshold)};
  while (tiling.slices < 8 && uint32_t(tiling.slices * kInFlight) < head.classes)
    tiling.slices *= 2;
  for (int level = 0; level < head.level_count; ++level) {
    const int64_t tiles = divide_up(head.levels[level].rows(), kThreads / tiling.slices);
    tiling.first_tile[level + 1] = tiling.first_tile[level] + uint32_t(tiles);
  }
  const int64_t blocks = tiling.first_tile[head.level_count] * (head.row_starts ? 1 : head.images);
  if (blocks > INT32_MAX) throw DeviceMemoryError("the batch is too large for the GPU");
  if (blocks == 0) return;
  launch(context, {dim3(blocks), kThreads}, select_scores, head, tiling, job.rule.score_threshold,
         candidates);
}

Candidates join_levels(const Job& job, Context& context, const Candidates& levels) {
  const Head& head = job.head;
  int64_t longest = 0;
  for (int level = 0; level < head.level_count; ++level) {
    longest += lesser(head.levels[level].rows() * head.candidates_per_row(), job.rule.top_n);
  }
  const Candidates joined = {context.take<Key>(longest * head.images),
                             context.take<uint32_t>(head.images),
                             1,
                             longest,
                             longest,
                             longest * head.images};
  clear(context, joined.counts, head.images * sizeof(uint32_t));
  launch(context, {dim3(levels.segments(head)), kJoinThreads}, keep_best_of_levels, head,
         job.rule.top_n, levels, joined);
  return joined;
}

}  // namespace detpost::cuda
