// The engine on the GPU: three launches for a whole batch, whatever its size.
#include <algorithm>
#include <vector>

#include "cuda/detect/segments.cuh"

namespace detpost::cuda {
namespace {

// Where sequential NMS, a block for each segment, gives way to the graph, which has the whole GPU.
// The benchmark's nms and scaling rows lie on both sides of these.
struct Crossover {
  static constexpr int64_t kShortSegment = 1024;  // one chunk of sequential NMS
  static constexpr int64_t kSmallCap = 2048;      // a walk that may stop this early
  static constexpr int64_t kLongestSequential = 1
                                                << 15;  // rows, beyond which it cannot risk not to
  static constexpr int64_t kManySegments = 32;          // enough to fill the GPU by walking,
  static constexpr int64_t kMediumSegment = 4096;       // if they are no longer than this
  static constexpr int64_t kWorthCounting = 1 << 21;    // possible candidates; see count_candidates
  static constexpr int64_t kMostSpareRows = 1 << 16;    // of a result made before it is counted
};

bool sequential_is_better(const PlanSpec& plan, const Candidates& candidates) {
  const Rule& rule = plan.rule;
  const int64_t examined = lesser(candidates.longest, rule.top_n);
  if (plan.padded || rule.eta < 1 || examined <= Crossover::kShortSegment) return true;
  if (rule.cap <= Crossover::kSmallCap &&
      (!rule.suppress || lesser(plan.head.longest, rule.top_n) <= Crossover::kLongestSequential)) {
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

constexpr int kGatherThreads = 128;

// Writes the result. The levels of an image are merged by counting the better keys of the others.
template <class G>
__global__ void __launch_bounds__(kGatherThreads)
    gather(const __grid_constant__ PlanSpec plan, const Survivors survivors, const Output out) {
  const int64_t cap = plan.rule.cap;
  const uint32_t segment = blockIdx.x, image = segment / survivors.per_image;
  const int64_t first_row = plan.padded ? image * cap : survivors.output_starts[image];
  const int64_t first = blockIdx.y * kGatherThreads + threadIdx.x,
                step = gridDim.y * kGatherThreads;
  const Key* keys = survivors.keys + survivors.starts[segment];
  for (int64_t i = first; i < lesser<int64_t>(survivors.counts[segment], cap); i += step) {
    int64_t rank = i;
    for (uint32_t other = image * survivors.per_image, n = 0; n < survivors.per_image;
         ++other, ++n) {
      if (other == segment) continue;
      rank +=
          count_below(survivors.keys + survivors.starts[other], survivors.counts[other], keys[i]);
    }
    if (rank < cap) write_row<G>(plan.head, out, first_row + rank, image, keys[i]);
  }
  if (!plan.padded || segment % survivors.per_image != 0) return;
  const int64_t rows = survivors.rows_of(image, cap);
  for (int64_t i = rows + first; i < cap; i += step)
    write_row<G>(plan.head, out, first_row + i, image, kNoKey);
  if (first == 0) out.counts[image] = rows;
}

}  // namespace

int64_t detect(const PlanSpec& given, Context& context, const MakeOutput& make_output) {
  PlanSpec plan = given;
  const Head& head = plan.head;
  Rule& rule = plan.rule;
  if (head.images == 0) {
    make_output(0);
    return 0;
  }

  const int per_image = rule.top_n_per_level ? head.level_count : 1;
  const int64_t per_row = head.candidates_per_row(), segments = head.images * per_image;
  if (segments >= INT32_MAX) throw DeviceMemoryError("the batch is too large for the GPU");
  int64_t longest = per_image == 1 ? head.longest : 0;
  for (int level = 0; level < per_image && per_image > 1; ++level) {
    longest = greater(longest, head.levels[level].rows());
  }
  const int64_t total = (head.row_starts ? 1 : head.images) * head.rows * per_row;
  uint32_t* counters = context.take<uint32_t>(segments + 1);
  Candidates candidates = {context.take<Key>(total), counters + 1,      per_image,
                           head.rows * per_row,      longest * per_row, total};
  clear(context, counters, (segments + 1) * sizeof(uint32_t));
  select(plan, context, candidates);
  if (per_image > 1 && !rule.suppress_per_level) {
    candidates = join_levels(plan, context, candidates);
    rule.top_n = kNoLimit;
  }

  Survivors survivors = {nullptr,
                         context.take<int64_t>(segments),
                         context.take<uint32_t>(segments),
                         candidates.per_image,
                         counters,
                         nullptr,
                         nullptr};
  if (!plan.padded) {
    survivors.output_starts = context.take<int64_t>(head.images + 1);
    survivors.host_counter = host_counter();
    *survivors.host_counter = kNotCounted;
    const bool needs_little =
        sequential_is_better(plan, candidates) && rule.cap <= Crossover::kSmallCap;
    if (!needs_little && rule.score_threshold > -kInfinity &&
        candidates.total > Crossover::kWorthCounting) {
      count_candidates(plan, context, candidates);
    }
  }
  (sequential_is_better(plan, candidates) ? sequential_nms : parallel_nms)(plan, context,
                                                                           candidates, survivors);

  // A small result is made at its largest possible size, so that this overlaps the GPU's work.
  const int64_t lists = candidates.segments(head);
  const int64_t most =
      plan.padded ? rule.cap : lesser(rule.cap, lesser(candidates.longest, rule.top_n));
  int64_t rows = head.images * lesser(rule.cap, most * candidates.per_image);
  if (!plan.padded) rows = lesser(rows, candidates.total);
  if (!plan.padded && rows > Crossover::kMostSpareRows) rows = await_count(context, 0);
  try {
    const Output out = make_output(rows);
    const int64_t blocks =
        clamp<int64_t>(divide_up(most, kGatherThreads), 1, divide_up(8192, lists));
    with_geometry(head.spec, [&](auto geometry) {
      launch(context, {dim3(lists, blocks), kGatherThreads}, gather<decltype(geometry)>, plan,
             survivors, out);
    });
  } catch (...) {
    if (!plan.padded) wait(context);  // or the next call could read this one's count
    throw;
  }
  return plan.padded ? rows : await_count(context, 0);
}

}  // namespace detpost::cuda
