// The engine on the GPU: a few launches for a whole batch, whatever its size.
#include <algorithm>
#include <vector>

#include "cuda/detect/window.cuh"

namespace detpost::cuda {
namespace {

// Where sequential NMS, a block for each segment, gives way to the graph, which has the whole GPU.
// The benchmark's nms and scaling rows lie on both sides of these.
struct Crossover {
  static constexpr int64_t kShortSegment = 1024;      // one chunk of sequential NMS
  static constexpr int64_t kSmallCap = 2048;          // it may stop this early,
  static constexpr int64_t kMostRows = 1 << 15;       // and beyond these it cannot risk not to
  static constexpr int64_t kManySegments = 32;        // enough blocks to fill the GPU,
  static constexpr int64_t kMediumSegment = 4096;     // if they are no longer than this
  static constexpr int64_t kWorthCounting = 1 << 21;  // possible candidates; see count_candidates
  static constexpr int64_t kMostSpareRows = 1 << 16;  // of a result made before it is counted
};

bool sequential_is_better(const PlanSpec& plan, const Candidates& candidates) {
  const Rule& rule = plan.rule;
  const int64_t examined = lesser(candidates.longest, rule.top_n);
  if (examined <= greater<int64_t>(Crossover::kShortSegment, window_size(plan, candidates)))
    return true;
  // A padded call cannot ask how many candidates a threshold has left.
  if (plan.padded && rule.score_threshold > -kInfinity &&
      (rule.cap <= Crossover::kSmallCap || candidates.total > Crossover::kWorthCounting)) {
    return true;
  }
  if (rule.cap <= Crossover::kSmallCap &&
      (!rule.suppress || lesser(plan.head.longest, examined) <= Crossover::kMostRows)) {
    return true;
  }
  return candidates.segments(plan.head) >= Crossover::kManySegments &&
         examined <= Crossover::kMediumSegment;
}

// A threshold usually leaves a small part of the possible candidates. Where memory for all of them
// would be large, the host waits once to learn how many there are.
void count_candidates(const PlanSpec& plan, Context& context, Candidates& candidates) {
  std::vector<uint32_t> counts(candidates.segments(plan.head));
  download(context, counts.data(), candidates.counts, counts.size() * sizeof(uint32_t));
  candidates.longest = *std::max_element(counts.begin(), counts.end());
  candidates.total = 0;
  for (const uint32_t count : counts) candidates.total += count;
}

// How many boxes a segment keeps until eta has taken the threshold to its last value, which then
// becomes the rule's own. No more than `most` are counted.
int64_t settle_threshold(const BoxSpec& spec, int64_t most, Rule& rule) {
  return with_geometry(spec, [&](auto geometry) {
    auto threshold = typename decltype(geometry)::Real(spec.rounded(rule.iou_threshold));
    int64_t kept = 0;
    for (; kept < most && rule.adapted(spec, threshold) != threshold; ++kept)
      threshold = rule.adapted(spec, threshold);
    rule.iou_threshold = threshold, rule.eta = 1;
    return kept;
  });
}

// The better keys of all an image's levels. The searches go in step, so that their loads overlap.
__device__ int64_t rank_in_image(const Survivors& survivors, uint32_t first_segment, Key key) {
  const Key* lists[kMaxLevels];
  uint32_t counts[kMaxLevels], below[kMaxLevels] = {}, longest = 0;
#pragma unroll
  for (int i = 0; i < kMaxLevels; ++i) {
    const bool exists = i < survivors.per_image;
    lists[i] = survivors.keys + (exists ? survivors.starts[first_segment + i] : 0);
    longest |= counts[i] = exists ? survivors.counts[first_segment + i] : 0;
  }
  for (uint32_t step = 1u << (31 - __clz(longest)); step > 0; step /= 2) {
    Key probes[kMaxLevels];
#pragma unroll
    for (int i = 0; i < kMaxLevels; ++i)
      probes[i] = below[i] + step <= counts[i] ? lists[i][below[i] + step - 1] : kNoKey;
#pragma unroll
    for (int i = 0; i < kMaxLevels; ++i) below[i] += probes[i] < key ? step : 0;
  }
  int64_t rank = 0;
  for (const uint32_t count : below) rank += count;
  return rank;
}

// Calls `visit(key, rank)` for a segment's keys from `first` on, `step` apart, if they are within
// their image's cap.
template <class Visit>
__device__ void for_each_survivor(const Survivors& survivors, uint32_t segment, int64_t cap,
                                  int64_t first, int64_t step, Visit visit) {
  const uint32_t first_segment = segment - segment % survivors.per_image;
  const Key* keys = survivors.keys + survivors.starts[segment];
  for (int64_t i = first; i < lesser<int64_t>(survivors.counts[segment], cap); i += step) {
    const int64_t rank =
        survivors.per_image == 1 ? i : rank_in_image(survivors, first_segment, keys[i]);
    if (rank < cap) visit(keys[i], rank);
  }
}

constexpr int kSiftThreads = 512, kGatherThreads = 128;

// Leaves one list for each image, without the rows that the steps drop. The lists lie where the
// images' candidates did. `sifted.arrivals` is followed by a word that says if a row was refused.
template <class G>
__global__ void __launch_bounds__(kSiftThreads)
    sift(const __grid_constant__ PlanSpec plan, const Candidates candidates,
         const Survivors survivors, const Survivors sifted) {
  const uint32_t image = blockIdx.x, first_segment = image * survivors.per_image;
  const int64_t start = candidates.start(plan.head, first_segment);
  const Transform transform = plan.steps.transform_of(image);
  Key* keys = sifted.keys + start;
  for (int i = 0; i < survivors.per_image; ++i) {
    for_each_survivor(survivors, first_segment + i, plan.rule.cap, threadIdx.x, kSiftThreads,
                      [&](Key key, int64_t rank) {
                        const Fate fate = plan.steps.fate_of<G>(plan.head, transform, image, key);
                        if (fate == Fate::kRefused) atomicOr(sifted.arrivals + 1, 1u);
                        keys[rank] = fate == Fate::kKept ? key : kNoKey;
                      });
  }
  __syncthreads();
  const int64_t count = survivors.rows_of(image, plan.rule.cap);
  uint32_t kept = 0;
  for (int64_t first = 0; first < count; first += kSiftThreads) {
    const Key key = first + threadIdx.x < count ? keys[first + threadIdx.x] : kNoKey;
    const Prefix<uint32_t> prefix = block_prefix(uint32_t(key != kNoKey));
    if (key != kNoKey) keys[kept + prefix.before] = key;
    kept += prefix.total;
  }
  if (threadIdx.x == 0) sifted.starts[image] = start, sifted.counts[image] = kept;
  if (sifted.output_starts && arrives_last(sifted.arrivals)) sifted.tally(plan, sifted.arrivals[1]);
}

template <class G>
__global__ void __launch_bounds__(kGatherThreads)
    gather(const __grid_constant__ PlanSpec plan, const Survivors survivors, const Output out) {
  const int64_t cap = plan.cap();
  const uint32_t segment = blockIdx.x, image = segment / survivors.per_image;
  const int64_t first_row = plan.padded ? image * cap : survivors.output_starts[image];
  const int64_t first = blockIdx.y * kGatherThreads + threadIdx.x,
                step = gridDim.y * kGatherThreads;
  const Transform transform = plan.steps.transform_of(image);
  for_each_survivor(survivors, segment, cap, first, step, [&](Key key, int64_t rank) {
    write_row<G>(plan, transform, out, first_row + rank, image, key);
  });
  if (segment % survivors.per_image != 0) return;
  const int64_t rows = survivors.rows_of(image, cap);
  for (int64_t i = rows + first; plan.padded && i < cap; i += step)
    write_row<G>(plan, transform, out, first_row + i, image, kNoKey);
  if (first == 0) write_image(transform, out, image, rows);
}

Survivors allocate_survivors(Context& context, int64_t images, int per_image, uint32_t* arrivals) {
  return {nullptr,
          context.take<int64_t>(images * per_image),
          context.take<uint32_t>(images * per_image),
          per_image,
          arrivals,
          nullptr,
          nullptr};
}

}  // namespace

Launched detect(const PlanSpec& given, Context& context) {
  PlanSpec plan = given;
  const Head& head = plan.head;
  Rule& rule = plan.rule;
  if (head.images == 0) return {0, [](const PlanSpec&, Context&, const Output&) { return 0; }};

  const int per_image = rule.top_n_per_level ? head.level_count : 1;
  const int64_t per_row = head.candidates_per_row(), segments = head.images * per_image;
  if (segments >= INT32_MAX) throw DeviceMemoryError("the batch is too large for the GPU");
  int64_t longest = per_image == 1 ? head.longest : 0;
  for (int level = 0; level < per_image && per_image > 1; ++level) {
    longest = greater(longest, head.levels[level].rows());
  }
  const int64_t total = (head.row_starts ? 1 : head.images) * head.rows * per_row;
  // One clearing serves the segments' counts, their shortlists', three words, and the images'.
  const int64_t cleared = 2 * segments + 3 + head.images;
  uint32_t* counters = context.take<uint32_t>(cleared);
  uint32_t *shortlist_counts = counters + segments, *arrivals = counters + 2 * segments;
  Candidates candidates = {context.take<Key>(total), counters,          per_image,
                           head.rows * per_row,      longest * per_row, total};
  clear(context, counters, cleared * sizeof(uint32_t));
  select(plan, context, candidates);
  const bool joined = per_image > 1 && !rule.suppress_per_level;
  if (joined) {
    shortlist(plan, context, rule.top_n, shortlist_counts, candidates);
    candidates = join_levels(plan, context, candidates, arrivals + 3);
    rule.top_n = kNoLimit;
  }

  const bool needs_little =
      sequential_is_better(plan, candidates) && rule.cap <= Crossover::kSmallCap;
  if (!plan.padded && !needs_little && rule.score_threshold > -kInfinity &&
      candidates.total > Crossover::kWorthCounting) {
    count_candidates(plan, context, candidates);
  }
  const auto count_for_host = [&](Survivors& last) {
    if (plan.padded) return;
    last.output_starts = context.take<int64_t>(head.images + 1);
    last.host_counter = host_counters(context);
    *last.host_counter = kNotCounted;
  };
  Survivors survivors = allocate_survivors(context, head.images, candidates.per_image, arrivals);
  if (!plan.steps.drops) count_for_host(survivors);
  int64_t most = lesser(rule.cap, lesser(candidates.longest, rule.top_n));  // of a list
  const auto in_sequence = [&](const PlanSpec& part, Survivors& kept) {
    // Past its shortlist, a block reads all of a list for each chunk. A short one can afford that.
    const int64_t window = window_size(part, candidates), likely = likely_examined(part.rule);
    const bool only_window =
        window && window < likely && candidates.longest <= Crossover::kMostRows;
    if (!joined)
      shortlist(part, context, only_window ? window : likely, shortlist_counts, candidates);
    return sequential_nms(part, context, candidates, kept);
  };
  if (sequential_is_better(plan, candidates)) {
    in_sequence(plan, survivors);
  } else {
    PlanSpec first = plan;
    first.rule.cap = rule.suppress && rule.eta < 1 ? settle_threshold(head.spec, most, rule) : 0;
    Survivors early = allocate_survivors(context, head.images, candidates.per_image, nullptr);
    const Opening opening = first.rule.cap ? in_sequence(first, early) : Opening{};
    parallel_nms(plan, context, candidates, opening, survivors);
  }
  if (plan.steps.drops) {
    Survivors sifted = allocate_survivors(context, head.images, 1, arrivals + 1);
    sifted.keys = candidates.keys;
    count_for_host(sifted);
    with_geometry(head.spec, [&](auto geometry) {
      launch(context, {dim3(head.images), kSiftThreads}, sift<decltype(geometry)>, plan, candidates,
             survivors, sifted);
    });
    most *= survivors.per_image, survivors = sifted;
  }
  if (plan.padded) most = plan.cap();

  // A small result is made at its largest possible size, so that this overlaps the GPU's work.
  int64_t room = head.images * lesser(plan.cap(), most * survivors.per_image);
  if (!plan.padded) room = lesser(room, candidates.total);
  if (!plan.padded && room > Crossover::kMostSpareRows) room = await_count(context, 0);
  if (room == kRefused)
    return {0, [](const PlanSpec&, Context&, const Output&) { return kRefused; }};
  const int64_t lists = head.images * survivors.per_image;
  const int64_t blocks = clamp<int64_t>(divide_up(most, kGatherThreads), 1, divide_up(8192, lists));
  return {room, [=](const PlanSpec& spec, Context& own, const Output& out) {
            with_geometry(spec.head.spec, [&](auto geometry) {
              launch(own, {dim3(lists, blocks), kGatherThreads}, gather<decltype(geometry)>, spec,
                     survivors, out);
            });
            return spec.padded ? room : await_count(own, 0);
          }};
}

}  // namespace detpost::cuda
