// Suppression with one block for each segment: it takes the next best candidates, tests them
// against the kept boxes, resolves them among themselves, and stops at the cap.
#include "cuda/detect/rank.cuh"
#include "cuda/detect/resolve.cuh"
#include "cuda/detect/window.cuh"

namespace detpost::cuda {
namespace {

// Sorts the next `least` or more keys from `floor` on, and gives thread i the i-th.
template <int kThreads>
__device__ Key next_chunk(const Key* keys, uint32_t count, uint32_t remaining, Key floor,
                          uint32_t least, RankMemory<kThreads>& memory, uint32_t& taken) {
  if (count <= kThreads && floor == 0) {
    taken = count;
    return block_sort(threadIdx.x < count ? keys[threadIdx.x] : kNoKey, count, memory);
  }
  Key ceiling = kNoKey - 1;
  if (threadIdx.x == 0) memory.count = 0;
  if (remaining > kThreads) ceiling = find_ceiling(keys, count, floor, least, kThreads, memory);
  __syncthreads();
  copy_between<kThreads>(keys, count, floor, ceiling, memory.keys, &memory.count);
  __syncthreads();
  taken = memory.count;
  return block_sort(threadIdx.x < taken ? memory.keys[threadIdx.x] : kNoKey, taken, memory);
}

// `stride` is the room for each segment's kept boxes; with 0 they lie as its candidates do.
template <class G>
__global__ void __launch_bounds__(kChunk<G>)
    suppress_segments(const __grid_constant__ PlanSpec plan, const Candidates candidates,
                      const Windows windows, const Survivors survivors, Candidate<G>* all_kept,
                      int64_t stride) {
  using Real = typename G::Real;
  constexpr int kThreads = kChunk<G>;
  __shared__ union {
    RankMemory<kThreads> rank;
    ChunkMemory<G> chunk;
    WindowMemory<kThreads> window;
  } memory;
  __shared__ Key last_key;

  const Head& head = plan.head;
  const Rule& rule = plan.rule;
  const uint32_t segment = blockIdx.x, in_window = windows.size ? windows.counts[segment] : 0;
  const KeyList all = candidates.of(head, segment), shortlist = candidates.shortlists.of(segment);
  const int64_t start = stride ? segment * stride : candidates.start(head, segment);
  Candidate<G>* kept_boxes = all_kept + start;
  const uint32_t limit = uint32_t(lesser<int64_t>(all.count, rule.top_n));

  uint32_t examined = 0, kept = 0;
  Key floor = in_window ? windows.keys[windows.place(segment, in_window - 1)] + 1 : 0;
  while (examined < in_window && kept < rule.cap) {
    const int64_t from = windows.place(segment, lesser(examined + threadIdx.x, in_window - 1));
    const Key key = windows.keys[from];
    const bool survives = resolve_window(windows, segment, examined, in_window, memory.window);
    const Prefix<uint32_t> place = block_prefix(uint32_t(survives));
    if (survives && kept + place.before < rule.cap) {
      survivors.keys[start + kept + place.before] = key;
      if (in_window < limit)
        kept_boxes[kept + place.before] = static_cast<Candidate<G>*>(windows.candidates)[from];
    }
    kept = uint32_t(lesser<int64_t>(kept + place.total, rule.cap));
    examined = lesser(examined + kThreads, in_window);
  }
  Real threshold = Real(head.spec.rounded(rule.iou_threshold));
  while (examined < limit && kept < rule.cap) {
    // Ask for as many as should reach the cap, at the rate at which boxes were kept so far.
    const float per_kept = examined ? 2.0f * examined / (kept + 1) : 4;
    const float most = limit - examined <= kThreads ? kThreads : kThreads * 0.875f;
    const float likely = lesser(per_kept * float(rule.cap - kept) + kWarp, most);
    const KeyList list = examined < shortlist.count ? shortlist : all;
    const uint32_t least = lesser(uint32_t(likely), lesser(limit, list.count) - examined);
    uint32_t taken;
    const Key key =
        next_chunk(list.keys, list.count, list.count - examined, floor, least, memory.rank, taken);
    taken = lesser(taken, limit - examined);
    if (threadIdx.x == taken - 1) last_key = key;

    Contender<G> me;
    me.candidate = {Bounds::nowhere(), {}, 0};
    me.alive = threadIdx.x < taken &&
               prepare<G>(head, rule, candidates.image_of(segment), key, me.candidate);
    me.set_threshold(
        head.spec, rule,
        rule.threshold_count ? rule.threshold_of<Real>(head.spec, me.candidate.group) : threshold);
    __syncthreads();
    floor = last_key + 1;
    examined += taken;

    Prefix<int> place;
    if (rule.suppress) {
      const Bounds range = memory.chunk.range_of(me.candidate.inner, taken);
      const Bins bins(range, me.candidate.inner, me.candidate.group);
      for (uint32_t first = 0; first < kept; first += kThreads) {
        if (first + warp_index() * kWarp < kept) {
          const bool present = first + threadIdx.x < kept;
          const Candidate<G> box =
              present ? kept_boxes[first + threadIdx.x] : Candidate<G>{Bounds::nowhere(), {}, 0};
          memory.chunk.put(box, Bins(range, box.inner, box.group));
        }
        __syncthreads();
        if (me.alive)
          me.meet_all(head.spec, rule, memory.chunk, lesser<int>(kThreads, kept - first), bins);
        __syncthreads();
      }
      place = resolve_chunk(head.spec, rule, taken, rule.cap - kept, bins, memory.chunk, me);
      if (rule.eta < 1) threshold = me.threshold;
    } else {
      place = block_prefix(int(me.alive));
      if (!me.alive || place.before >= rule.cap - kept) place.before = -1;
      place.total = int(lesser<int64_t>(place.total, rule.cap - kept));
    }
    if (place.before >= 0) {
      survivors.keys[start + kept + place.before] = key;
      if (rule.suppress) kept_boxes[kept + place.before] = me.candidate;
    }
    kept += place.total;
    __syncthreads();
  }

  if (threadIdx.x == 0) {
    survivors.starts[segment] = start;
    survivors.counts[segment] = kept;
  }
  if (survivors.output_starts && arrives_last(survivors.arrivals)) {
    survivors.tally(plan);
  }
}

}  // namespace

Opening sequential_nms(const PlanSpec& plan, Context& context, const Candidates& candidates,
                       Survivors& survivors) {
  const Head& head = plan.head;
  const int64_t segments = candidates.segments(head);
  const int64_t lists =
      head.row_starts ? head.rows * head.candidates_per_row() : head.images * candidates.stride;
  int64_t stride =
      greater<int64_t>(1, lesser(candidates.longest, lesser(plan.rule.cap, plan.rule.top_n)));
  if (double(stride) * segments > lists) stride = 0;
  const int64_t room = stride ? stride * segments : lists;
  survivors.keys = context.take<Key>(room);
  const Windows windows = open_windows(plan, context, candidates);
  return with_geometry(head.spec, [&](auto geometry) {
    using G = decltype(geometry);
    auto* boxes = context.take<Candidate<G>>(plan.rule.suppress ? room : 0);
    launch(context, {dim3(segments), kChunk<G>}, suppress_segments<G>, plan, candidates, windows,
           survivors, boxes, stride);
    return Opening{survivors, boxes, plan.rule.cap};
  });
}

}  // namespace detpost::cuda
