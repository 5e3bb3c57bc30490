// Soft NMS, matrix NMS, fusion and blaming on the GPU.
#include "common/blame.h"
#include "cuda/fuse.cuh"
#include "cuda/pairs.cuh"
#include "cuda/soft_nms.cuh"

namespace detpost::cuda {
namespace {

using namespace thinning;

// Empties the new scores. False if there is then nothing left to do.
bool begin(const Context& context, const RankedRows& rows, const NewScores& out) {
  if (out.count) fill(context, out.values, NewScores::kNanByte, out.count * sizeof(float));
  return rows.count > 0;
}

// Floats of at least 0 compare as their bits do, so integer atomics find their extremes.
struct NoteExcuses {
  uint32_t* excuses;

  __device__ void operator()(uint32_t, uint32_t worse, double overlap) const {
    if (overlap > 0) atomicMax(excuses + worse, bit_cast<uint32_t>(float(overlap)));
  }
};

struct NoteFactors {
  DecayJob job;
  const uint32_t* excuses;
  uint32_t* factors;

  __device__ void operator()(uint32_t better, uint32_t worse, double overlap) const {
    const float factor = job.matrix_factor(float(overlap), bit_cast<float>(excuses[better]));
    if (factor < 1) atomicMin(factors + worse, bit_cast<uint32_t>(factor));
  }
};

// A row that nothing lowered still has every bit set, which is above 1.
__global__ void apply_factors(DecayJob job, const uint32_t* factors) {
  const int64_t row = thread_row();
  if (row >= job.rows.count || job.rows.is_padding(row)) return;
  const float factor = bit_cast<float>(lesser(factors[row], bit_cast<uint32_t>(1.0f)));
  job.out.set(row, decayed(job.rows.scores[row], factor));
}

struct NoteSuppressors {
  BlameJob job;
  uint32_t* suppressors;

  __device__ void operator()(uint32_t better, uint32_t worse, double overlap) const {
    if (job.kept[better] && job.suppresses(overlap, worse)) atomicMin(suppressors + worse, better);
  }
};

// Each row's suppressor then makes way for its link in that suppressor's list.
__global__ void write_suppressors(BlameJob job, Shapes shapes, uint32_t* links, uint32_t* heads) {
  const int64_t row = thread_row();
  if (row >= job.rows.count) return;
  const uint32_t kept = links[row];
  job.suppressors[row] = kept == kNoRow ? -1 : int64_t(kept);
  job.overlaps[row] = kept == kNoRow ? 0 : shapes.overlap(kept, row);
  if (heads && kept != kNoRow) links[row] = atomicExch(heads + kept, uint32_t(row));
}

__global__ void write_covers(BlameJob job, const uint32_t* heads, const uint32_t* links) {
  if (thread_row() < job.rows.count) write_cover(job, heads, links, thread_row());
}

}  // namespace

void soft_nms(const DecayJob& job, Context& context) {
  constexpr int64_t kFewTurns = 300;  // covers the caps that detectors use
  const RankedRows& rows = job.rows;
  if (!begin(context, rows, job.out)) return;
  const Prepared all = prepare(context, rows);
  Key* keys = context.take<Key>(rows.count);
  const bool may_wait = !rows.counts;
  if (may_wait && rows.rule.cap > kFewTurns && settle_in_parallel(context, job, all, keys)) return;
  launch(context, {uint32_t(rows.images), kTurnThreads}, settle_in_turns, job, all, keys);
}

void matrix_nms(const DecayJob& job, Context& context) {
  if (!begin(context, job.rows, job.out)) return;
  const PairGrid grid = pair_grid(context, prepare(context, job.rows));
  uint32_t* excuses = take_zeros<uint32_t>(context, job.rows.count);
  uint32_t* factors = take_ones<uint32_t>(context, job.rows.count);
  for_each_pair(context, grid, NoteExcuses{excuses});
  for_each_pair(context, grid, NoteFactors{job, excuses, factors});
  launch(context, by_row(job.rows.count), apply_factors, job, factors);
}

void fuse(const FuseJob& job, Context& context) {
  const RankedRows& rows = job.rows;
  if (!begin(context, rows, job.out)) return;
  const Prepared all = prepare(context, rows, rows.images * kFuseWarps);
  const Clusters clusters = {context.take<Cluster>(rows.count), context.take<Bounds>(rows.count),
                             context.take<uint32_t>(rows.count),
                             take_ones<uint32_t>(context, rows.count),
                             context.take<Clusters::Link>(rows.count)};
  launch(context, {uint32_t(rows.images), kFuseWarps * kWarp}, fuse_images, job, all, clusters);
}

void blame(const BlameJob& job, Context& context) {
  const int64_t count = job.rows.count;
  if (!count) return;
  const PairGrid grid = pair_grid(context, prepare(context, job.rows), job.kept);
  uint32_t* links = take_ones<uint32_t>(context, count);
  uint32_t* heads = job.covers ? take_ones<uint32_t>(context, count) : nullptr;
  for_each_pair(context, grid, NoteSuppressors{job, links});
  launch(context, by_row(count), write_suppressors, job, grid.all.shapes, links, heads);
  if (heads) launch(context, by_row(count), write_covers, job, heads, links);
}

}  // namespace detpost::cuda
