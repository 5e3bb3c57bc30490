// Reading scores: once, in the network's own layout and type, by the whole GPU.
#include "common/detect/score.h"
#include "cuda/detect/rank.cuh"
#include "cuda/detect/segments.cuh"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kInFlight = 12;  // loads for each thread; 8 threads then cover COCO's classes at once
constexpr int kRowsInFlight = 4;

// A block takes a tile of one level's rows, and `slices` threads share the classes of a row.
struct Tiling {
  int slices;
  uint32_t first_tile[kMaxLevels + 1];  // of each level, within an image
  float raw_floor;
};

// Reads the classes `first`, `first + step` and so on. NaN stands for those from `last` on.
template <bool kGeneral>
__device__ inline void read_classes(const View& view, int64_t row, uint32_t first, uint32_t step,
                                    uint32_t last, float (&raw)[kInFlight]) {
  const int left = int(last - first);
  const int64_t start = row + first * view.column, stride = step * view.column;
  const auto read = [&](auto* values, auto widen) {
    values += start;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i, values += stride) {
      raw[i] = int(i * step) < left ? widen(__ldg(values)) : bit_cast<float>(~0u);
    }
  };
  if (view.dtype == Dtype::kFloat32 && view) {
    read(view.as<float>(), [](float value) { return value; });
  } else if (view.dtype == Dtype::kFloat16) {
    read(view.as<uint16_t>(), [](uint16_t bits) { return widen_float16(bits); });
  } else if (view.dtype == Dtype::kBfloat16) {
    read(view.as<uint16_t>(), [](uint16_t bits) { return widen_bfloat16(bits); });
  } else if (kGeneral && (view.dtype == Dtype::kUint8 || view.dtype == Dtype::kInt8)) {
    const int32_t sign = view.dtype == Dtype::kInt8 ? 0x80 : 0;
    read(view.as<uint8_t>(), [&](int32_t bits) { return view.dequantised((bits ^ sign) - sign); });
  } else if (kGeneral && view.dtype >= Dtype::kInt16) {
    const int32_t sign = view.dtype == Dtype::kInt16 ? 0x8000 : 0;
    read(view.as<uint16_t>(), [&](int32_t bits) { return view.dequantised((bits ^ sign) - sign); });
  } else if (view) {
    read(view.as<double>(), [](double value) { return float(value); });
  } else {
    for (float& value : raw) value = bit_cast<float>(~0u);
    raw[0] = 1;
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
    at = claim(&candidates.counts[segment], count);
  }
  return candidates.keys + candidates.start(head, segment) + at;
}

// Reserves `count` places in a list of `*size`, with one atomic for the block. Returns the first.
__device__ inline uint32_t reserve_for_block(uint32_t* size, uint32_t count) {
  __shared__ uint32_t first;
  const Prefix<uint32_t> prefix = block_prefix(count);
  if (threadIdx.x == 0) first = prefix.total ? atomicAdd(size, prefix.total) : 0;
  __syncthreads();
  return first + prefix.before;
}

// The level of a tile, which becomes the tile's number within that level.
__device__ inline int level_of_tile(const Tiling& tiling, uint32_t& tile) {
  int level = 0;
  while (tile >= tiling.first_tile[level + 1]) ++level;
  tile -= tiling.first_tile[level];
  return level;
}

// The `at`-th row of a level. With `in_planes`, all the cells of one anchor come before the next's.
__device__ inline Place place_in_memory(const Level& level, int64_t image, uint32_t at,
                                        bool in_planes) {
  if (!in_planes || level.anchors_per_cell == 1) return place_of(level, image, at);
  return {image, at % uint32_t(level.cells), at / uint32_t(level.cells)};
}

__device__ inline uint32_t row_in_image(const Level& level, const Place& place) {
  return level.first_row + uint32_t(place.cell) * level.anchors_per_cell + place.anchor;
}

// For one score in each row and nothing else, as an RPN has: a thread then takes several rows.
__global__ void __launch_bounds__(kThreads)
    select_rows(const __grid_constant__ Head head, const __grid_constant__ Tiling tiling,
                const float threshold, const Candidates candidates) {
  const uint32_t tiles = tiling.first_tile[head.level_count], image = blockIdx.x / tiles;
  uint32_t tile = blockIdx.x % tiles;
  const int level_index = level_of_tile(tiling, tile);
  const Level& level = head.levels[level_index];
  const uint32_t rows = uint32_t(level.rows()), first = tile * kRowsInFlight * kThreads;
  const bool in_planes = magnitude(level.scores.cell) < magnitude(level.scores.anchor);
  float scores[kRowsInFlight];
  uint32_t positions[kRowsInFlight], passing = 0;
#pragma unroll
  for (int i = 0; i < kRowsInFlight; ++i) {
    const uint32_t at = lesser(first + i * kThreads + threadIdx.x, rows - 1);
    const Place place = place_in_memory(level, image, at, in_planes);
    scores[i] = level.scores.number(place.in(level.scores));
    positions[i] = row_in_image(level, place);
  }
#pragma unroll
  for (int i = 0; i < kRowsInFlight; ++i) {
    scores[i] = class_score(head, scores[i], {});
    passing |= uint32_t(first + i * kThreads + threadIdx.x < rows && scores[i] >= threshold) << i;
  }
  // The places of a warp are dealt out row by row, so that its stores are adjacent.
  const uint32_t segment = candidates.segment_of(image, level_index);
  const uint32_t own = reserve_for_block(&candidates.counts[segment], __popc(passing));
  Key* out = candidates.keys + candidates.start(head, segment) + __shfl_sync(kAllLanes, own, 0);
#pragma unroll
  for (int i = 0; i < kRowsInFlight; ++i) {
    const uint32_t lanes = __ballot_sync(kAllLanes, passing >> i & 1);
    if (passing >> i & 1) out[__popc(lanes & lanes_before())] = make_key(scores[i], positions[i]);
    out += __popc(lanes);
  }
}

// The key of the row's highest raw value among the classes from `first` up to `last`, with its
// class as the position. kNoKey if there is none. Only slice 0 gets the row's.
template <bool kGeneral>
__device__ inline Key best_of_row(const View& view, int64_t row, uint32_t first, uint32_t last,
                                  int slice, int slices, Key* row_keys) {
  Key key = kNoKey;
  for (uint32_t category = first + slice; category < last; category += kInFlight * slices) {
    float raw[kInFlight];
    read_classes<kGeneral>(view, row, category, slices, last, raw);
    float top = raw[0];
    int best = 0;
#pragma unroll
    for (int i = 1; i < kInFlight; ++i) top = fmaxf(top, raw[i]);  // passes over NaN
#pragma unroll
    for (int i = kInFlight - 1; i >= 0; --i) best = raw[i] == top ? i : best;
    if (top == top) key = lesser(key, make_key(top, category + best * slices));
  }
  if (slices == 1) return key;
  row_keys[slice] = key;
  __syncthreads();
  for (int i = 1; i < slices && slice == 0; ++i) key = lesser(key, row_keys[i]);
  return key;
}

// Quantised scores, peaks and softmax are for kGeneral: their registers would leave room for fewer
// blocks.
template <bool kGeneral>
__global__ void __launch_bounds__(kThreads)
    select_scores(const __grid_constant__ Head head, const __grid_constant__ Tiling tiling,
                  const float threshold, const Candidates candidates) {
  __shared__ Key slice_keys[2 * kThreads];
  __shared__ float shared_by_row[kThreads];
  extern __shared__ float softmax_terms[];

  const uint32_t tiles = tiling.first_tile[head.level_count];
  uint32_t tile = blockIdx.x % tiles;
  const int level_index = level_of_tile(tiling, tile);
  const Level& level = head.levels[level_index];
  const View& view = level.scores;

  // Neighbouring threads read neighbouring elements: of one row's classes, or of one plane.
  const int slices = tiling.slices, tile_rows = kThreads >> (__ffs(slices) - 1);
  const bool by_class = magnitude(view.column) < magnitude(view.cell) && head.classes > 1;
  const int fast_bits = __ffs(by_class ? slices : tile_rows) - 1;
  const int fast = threadIdx.x & ((1 << fast_bits) - 1), slow = threadIdx.x >> fast_bits;
  const int slice = by_class ? fast : slow, local = by_class ? slow : fast;
  const uint32_t rows = uint32_t(level.rows());
  const uint32_t index = tile * tile_rows + local;
  const bool present = index < rows;
  Place place = place_in_memory(level, blockIdx.x / tiles, lesser(index, rows - 1), !by_class);
  if (head.row_starts) place.image = count_below(head.row_starts + 1, head.images, place.cell + 1);
  const uint32_t segment = candidates.segment_of(uint32_t(place.image), level_index);
  const uint32_t position = row_in_image(level, place) * head.classes;
  const int64_t row = place.in(view);
  Key* row_keys = slice_keys + local * (slices + 1);  // padded against bank conflicts

  RowTerms terms;
  terms.weight = row_weight<kGeneral>(head, level, place);
  if (kGeneral && head.activation == Activation::kSoftmax) {
    const Key best = best_of_row<kGeneral>(view, row, 0, head.classes, slice, slices, row_keys);
    if (slice == 0) shared_by_row[local] = score_of(best);
    __syncthreads();
    terms.peak = shared_by_row[local];
    // All slices work out terms, and the first adds them in the order of the classes.
    float *row_terms = softmax_terms + local * (kInFlight * slices + 1), total = 0;
    for (uint32_t first = 0; first < head.classes; first += kInFlight * slices) {
      float raw[kInFlight];
      read_classes<kGeneral>(view, row, first + slice, slices, head.classes, raw);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        row_terms[slice + i * slices] = softmax_term(raw[i], terms.peak);
      __syncthreads();
      const int count = slice ? 0 : lesser<uint32_t>(kInFlight * slices, head.classes - first);
#pragma unroll 8
      for (int i = 0; i < count; ++i) total += row_terms[i];
      if (slice == 0) shared_by_row[local] = total;
      __syncthreads();
    }
    terms.total = shared_by_row[local];
  }

  if (head.candidates_per_row() == 1) {
    const Key best = best_of_row<kGeneral>(view, row, head.first_class, head.last_class, slice,
                                           slices, row_keys);
    const float score = class_score(head, score_of(best), terms);
    const bool passes = present && slice == 0 && best != kNoKey && score >= threshold &&
                        (!kGeneral || !head.peaks_only || is_peak(level, place, position_of(best)));
    const bool most_pass = threshold == -kInfinity && !head.row_starts;
    Key* out = most_pass ? candidates.keys + candidates.start(head, segment) +
                               reserve_for_block(&candidates.counts[segment], passes)
                         : reserve(head, candidates, segment, passes);
    if (passes) *out = make_key(score, position + position_of(best));
    return;
  }
  for (uint32_t first = head.first_class; first < head.last_class; first += kInFlight * slices) {
    float scores[kInFlight];
    read_classes<kGeneral>(view, row, first + slice, slices, head.last_class, scores);
    float top = -kInfinity;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) top = fmaxf(top, scores[i]);
    const bool hopeless =
        top < tiling.raw_floor || none_can_pass(class_score(head, top, terms), terms, threshold);
    if (__all_sync(kAllLanes, hopeless)) continue;
    uint32_t passing = 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (!(scores[i] >= tiling.raw_floor)) continue;
      scores[i] = class_score(head, scores[i], terms);
      passing |= uint32_t(present && scores[i] >= threshold) << i;
    }
    for (uint32_t bits = kGeneral && head.peaks_only ? passing : 0; bits;) {
      const int i = pop_lowest(bits);
      if (!is_peak(level, place, first + slice + i * slices)) passing ^= 1u << i;
    }
    Key* out = reserve(head, candidates, segment, __popc(passing));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (passing >> i & 1) *out++ = make_key(scores[i], position + first + slice + i * slices);
    }
  }
}

constexpr int kJoinThreads = 1024;
constexpr uint32_t kSample = 2048, kShortestListed = 2 * kSample;

// Several blocks share a segment. Each finds the same cut in the same sample.
__global__ void __launch_bounds__(kJoinThreads, 2)
    make_shortlists(const __grid_constant__ Head head, const uint32_t wanted,
                    const Candidates candidates) {
  __shared__ RankMemory<kJoinThreads> memory;
  __shared__ Key sample[kSample];
  const uint32_t segment = blockIdx.x, count = candidates.counts[segment];
  const uint32_t share = greater<uint32_t>(divide_up(count, gridDim.y), kShortestListed);
  const uint64_t first = uint64_t(blockIdx.y) * share;
  if (count < greater(kShortestListed, 3 * wanted) || first >= count) return;
  const Key* keys = candidates.keys + candidates.start(head, segment);
  const uint32_t step = count / kSample;
  for (uint32_t i = threadIdx.x; i < kSample; i += kJoinThreads)
    sample[i] = keys[i * step + __umulhi(i * 2654435769u, step)];
  const float expected = float(wanted) * kSample / count;
  const uint32_t rank = uint32_t(expected + 3 * sqrtf(expected) + 3);
  const Key cut = find_ceiling(sample, kSample, 0, rank, rank + rank / 4, memory);
  const Shortlists& lists = candidates.shortlists;
  // The keys are read twice, which saves an atomic for each that passes.
  const uint32_t length = lesser<uint32_t>(share, count - first);
  uint32_t passing = 0;
  for_each_key<kJoinThreads>(keys + first, length, [&](Key key) { passing += key <= cut; });
  uint32_t at = reserve_for_block(&lists.counts[segment], passing);
  if (!passing || at + passing > lists.room) return;
  Key* out = lists.keys + int64_t(segment) * lists.room;
  for_each_key<kJoinThreads>(keys + first, length, [&](Key key) {
    if (key <= cut) out[at++] = key;
  });
}

__global__ void __launch_bounds__(kJoinThreads)
    keep_best_of_levels(const __grid_constant__ Head head, const int64_t top_n,
                        const Candidates levels, const Candidates joined) {
  __shared__ RankMemory<kJoinThreads> memory;
  if (top_n == 0) return;
  const uint32_t image = levels.image_of(blockIdx.x);
  const KeyList shortlist = levels.shortlists.of(blockIdx.x);
  const auto [keys, count] = shortlist.count < top_n ? levels.of(head, blockIdx.x) : shortlist;
  Key ceiling = kNoKey - 1;
  if (count > top_n) ceiling = find_ceiling(keys, count, 0, top_n, top_n, memory);
  copy_between<kJoinThreads>(keys, count, 0, ceiling, joined.keys + joined.start(head, image),
                             &joined.counts[image]);
}

}  // namespace

void select(const PlanSpec& plan, Context& context, const Candidates& candidates) {
  const Head& head = plan.head;
  Tiling tiling = {1, {}, raw_floor(head, plan.rule.score_threshold)};
  // Few rows of many classes fill the GPU only if more threads share each.
  const int64_t rows = head.rows * (head.row_starts ? 1 : head.images);
  while (uint32_t(tiling.slices * kInFlight) < head.classes &&
         (tiling.slices < 8 || (tiling.slices < 64 && rows * tiling.slices < 1 << 16))) {
    tiling.slices *= 2;
  }
  const bool softmax = head.activation == Activation::kSoftmax;
  bool general = head.peaks_only || softmax,
       by_rows = head.classes == 1 && head.first_class < head.last_class;
  for (int i = 0; i < head.level_count; ++i) {
    const Level& level = head.levels[i];
    general |= greater(level.scores.dtype, level.objectness.dtype) > Dtype::kFloat64;
    by_rows &= level.scores && !level.objectness && !general && !head.row_starts;
  }
  const int tile_rows = by_rows ? kThreads * kRowsInFlight : kThreads / tiling.slices;
  for (int i = 0; i < head.level_count; ++i) {
    tiling.first_tile[i + 1] =
        tiling.first_tile[i] + uint32_t(divide_up(head.levels[i].rows(), tile_rows));
  }
  const int64_t blocks = tiling.first_tile[head.level_count] * (head.row_starts ? 1 : head.images);
  if (blocks > INT32_MAX) throw DeviceMemoryError("the batch is too large for the GPU");
  if (blocks == 0) return;
  Grid grid = {dim3(blocks), kThreads};
  grid.shared_bytes = softmax ? kThreads * (kInFlight + 1) * sizeof(float) : 0;
  launch(context, grid,
         by_rows   ? select_rows
         : general ? select_scores<true>
                   : select_scores<false>,
         head, tiling, plan.rule.score_threshold, candidates);
}

void shortlist(const PlanSpec& plan, Context& context, int64_t wanted, uint32_t* counts,
               Candidates& candidates) {
  constexpr int64_t kLongDespiteThreshold = 1 << 17;
  const int64_t longest = candidates.longest, segments = candidates.segments(plan.head);
  const bool thresholded = plan.rule.score_threshold > -kInfinity;
  if (longest < (thresholded ? kLongDespiteThreshold : 2 * kShortestListed) || wanted > longest / 4)
    return;
  const int64_t room = lesser(longest, 3 * wanted + longest / 32);
  if (double(room) * segments > candidates.total) return;  // ragged, and mostly short
  candidates.shortlists = {context.take<Key>(room * segments), counts, uint32_t(room)};
  const int64_t blocks =
      lesser(divide_up(longest, 2 * kShortestListed), divide_up(thresholded ? 256 : 512, segments));
  launch(context, {dim3(segments, blocks), kJoinThreads}, make_shortlists, plan.head,
         uint32_t(wanted), candidates);
}

Candidates join_levels(const PlanSpec& plan, Context& context, const Candidates& levels,
                       uint32_t* counts) {
  const Head& head = plan.head;
  int64_t longest = 0;
  for (int level = 0; level < head.level_count; ++level) {
    longest += lesser(head.levels[level].rows() * head.candidates_per_row(), plan.rule.top_n);
  }
  const Candidates joined = {
      context.take<Key>(longest * head.images), counts, 1, longest, longest, longest * head.images};
  launch(context, {dim3(levels.segments(head)), kJoinThreads}, keep_best_of_levels, head,
         plan.rule.top_n, levels, joined);
  return joined;
}

}  // namespace detpost::cuda
