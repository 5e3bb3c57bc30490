// Soft NMS, matrix NMS, fusion and finding suppressors on the GPU.
#include "common/rescore/suppressors.h"
#include "cuda/rescore/box_tree.cuh"
#include "cuda/rescore/fuse.cuh"
#include "cuda/rescore/pairs.cuh"
#include "cuda/rescore/soft_nms.cuh"

namespace detpost::cuda {
namespace {

using namespace rescoring;

// Empties the new scores. False if there is then nothing left to do.
bool begin(const Context& context, const RankedRows& rows, const NewScores& out) {
  if (out.count) fill(context, out.values, NewScores::kNanByte, out.count * sizeof(float));
  return rows.count > 0;
}

// Floats of at least 0 compare as their bits do, so integer atomics find their extremes.
struct NoteCompensation {
  uint32_t* compensate_ious;

  __device__ void operator()(uint32_t, uint32_t worse, double overlap) const {
    if (overlap > 0) atomicMax(compensate_ious + worse, bit_cast<uint32_t>(float(overlap)));
  }
};

struct NoteFactors {
  DecayParams params;
  const uint32_t* compensate_ious;
  uint32_t* factors;

  __device__ void operator()(uint32_t better, uint32_t worse, double overlap) const {
    const float factor =
        params.matrix_factor(float(overlap), bit_cast<float>(compensate_ious[better]));
    if (factor < 1) atomicMin(factors + worse, bit_cast<uint32_t>(factor));
  }
};

// A row that nothing lowered still has every bit set, which is above 1.
__global__ void apply_factors(DecayParams params, const uint32_t* factors) {
  const int64_t row = thread_row();
  if (row >= params.rows.count || params.rows.is_padding(row)) return;
  const float factor = bit_cast<float>(lesser(factors[row], bit_cast<uint32_t>(1.0f)));
  params.out.set(row, decayed(params.rows.scores[row], factor));
}

struct NoteSuppressors {
  SuppressorParams params;
  uint32_t* suppressors;

  __device__ void operator()(uint32_t better, uint32_t worse, double overlap) const {
    if (params.kept[better] && params.suppresses(overlap, worse))
      atomicMin(suppressors + worse, better);
  }
};

// Each row's suppressor then makes way for its link in that suppressor's list.
__global__ void write_suppressors(SuppressorParams params, Shapes shapes, uint32_t* links,
                                  uint32_t* heads) {
  const int64_t row = thread_row();
  if (row >= params.rows.count) return;
  const uint32_t kept = links[row];
  params.suppressors[row] = kept == kNoRow ? -1 : int64_t(kept);
  params.overlaps[row] = kept == kNoRow ? 0 : shapes.overlap(kept, row);
  if (heads && kept != kNoRow) links[row] = atomicExch(heads + kept, uint32_t(row));
}

__global__ void write_enclosing_boxes(SuppressorParams params, const uint32_t* heads,
                                      const uint32_t* links) {
  if (thread_row() < params.rows.count) write_enclosing_box(params, heads, links, thread_row());
}

}  // namespace

void soft_nms(const DecayParams& params, Context& context) {
  constexpr int64_t kFewTurns = 300;  // covers the caps that detectors use
  const RankedRows& rows = params.rows;
  if (!begin(context, rows, params.out)) return;
  const Prepared all = prepare(context, rows);
  Key* keys = context.take<Key>(rows.count);
  const bool may_wait = !rows.counts;
  if (may_wait && rows.rule.cap > kFewTurns && resolve_in_parallel(context, params, all, keys))
    return;
  launch(context, {uint32_t(rows.images), kTurnThreads}, resolve_in_turns, params, all, keys);
}

void matrix_nms(const DecayParams& params, Context& context) {
  if (!begin(context, params.rows, params.out)) return;
  const PairGrid grid = pair_grid(context, prepare(context, params.rows));
  const bool may_wait = !params.rows.counts;
  if (may_wait && has_box_ranges(params.rows.spec) && has_pile(context, grid))
    return (params.rows.spec.wide ? decay_by_tree<double> : decay_by_tree<float>)(context, params);
  uint32_t* compensate_ious = take_zeros<uint32_t>(context, params.rows.count);
  uint32_t* factors = take_ones<uint32_t>(context, params.rows.count);
  for_each_pair(context, grid, NoteCompensation{compensate_ious});
  for_each_pair(context, grid, NoteFactors{params, compensate_ious, factors});
  launch(context, by_row(params.rows.count), apply_factors, params, factors);
}

void fuse(const FuseParams& params, Context& context) {
  constexpr int64_t kRowsOfPart = 512, kFewestParts = 8, kMostAttempts = 8;
  const RankedRows& rows = params.rows;
  const auto fuse_parts = [&](const Parts& parts) {
    if (!begin(context, rows, params.out)) return;
    const int64_t blocks = rows.images * parts.per_image;
    const Prepared all = prepare(context, rows, blocks * kFuseWarps);
    const Clusters clusters = {context.take<Cluster>(rows.count), context.take<Bounds>(rows.count),
                               context.take<uint32_t>(rows.count),
                               take_ones<uint32_t>(context, rows.count),
                               context.take<Clusters::Link>(rows.count)};
    launch(context, {uint32_t(blocks), kFuseWarps * kWarp}, fuse_images, params, all, clusters,
           parts);
  };
  const int64_t per_image = lesser<int64_t>(rows.count / kRowsOfPart, multiprocessors(context)) /
                            greater<int64_t>(rows.images, 1);
  if (per_image >= kFewestParts && !rows.counts) {
    const Parts parts = make_parts(context, rows, uint32_t(per_image));
    const size_t used = context.used;
    for (int attempt = 0; attempt < kMostAttempts; ++attempt, context.used = used) {
      if (!regroup(context, rows, parts) && attempt) return;
      fuse_parts(parts);
      context.check_workspace();
    }
  }
  fuse_parts({});
}

void find_suppressors(const SuppressorParams& params, Context& context) {
  const int64_t count = params.rows.count;
  if (!count) return;
  const PairGrid grid = pair_grid(context, prepare(context, params.rows), params.kept);
  uint32_t* links = take_ones<uint32_t>(context, count);
  uint32_t* heads = params.enclosing_boxes ? take_ones<uint32_t>(context, count) : nullptr;
  for_each_pair(context, grid, NoteSuppressors{params, links});
  launch(context, by_row(count), write_suppressors, params, grid.all.shapes, links, heads);
  if (heads) launch(context, by_row(count), write_enclosing_boxes, params, heads, links);
}

}  // namespace detpost::cuda
