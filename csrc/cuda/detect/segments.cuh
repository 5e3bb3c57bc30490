// What the engine's kernels hand to each other: a list of keys for each segment, which is an image
// or one level of an image.
#pragma once

#include "common/detect/engine.h"
#include "cuda/block.cuh"
#include "cuda/launch.cuh"

namespace detpost::cuda {

struct KeyList {
  const Key* keys;
  uint32_t count;
};

// For each long segment, all its candidates down to some rank, which a sample chose. One block can
// then find the best of them quickly.
struct Shortlists {
  Key* keys = nullptr;
  uint32_t* counts = nullptr;  // 0, or more than `room`, if the segment has none
  uint32_t room = 0;

  __device__ KeyList of(uint32_t segment) const {
    const uint32_t count = keys ? counts[segment] : 0;
    return {keys + int64_t(segment) * room, count <= room ? count : 0};
  }
};

// The candidates of each segment, in no order.
struct Candidates {
  Key* keys;
  uint32_t* counts;
  int per_image;    // segments
  int64_t stride;   // between the starts of two images' lists; unused for ragged input
  int64_t longest;  // no segment has more
  int64_t total;    // nor have all together
  Shortlists shortlists = {};

  __host__ __device__ int64_t segments(const Head& head) const { return head.images * per_image; }

  __device__ uint32_t image_of(uint32_t segment) const { return segment / per_image; }

  __device__ uint32_t segment_of(uint32_t image, int level) const {
    return image * per_image + (per_image > 1 ? level : 0);
  }

  __device__ int64_t start(const Head& head, uint32_t segment) const {
    const int64_t image = image_of(segment), per_row = head.candidates_per_row();
    if (head.row_starts) return head.row_starts[image] * per_row;
    return image * stride + head.levels[segment % per_image].first_row * per_row;
  }

  __device__ KeyList of(const Head& head, uint32_t segment) const {
    return {keys + start(head, segment), counts[segment]};
  }
};

// The kept keys of each segment, in rank order.
struct Survivors {
  Key* keys;
  int64_t* starts;
  uint32_t* counts;
  int per_image;
  uint32_t* arrivals;  // see arrives_last
  // Unless the result is padded: where each image's rows start, and the total for the host.
  int64_t* output_starts;
  int64_t* host_counter;

  __device__ int64_t rows_of(int64_t image, int64_t cap) const {
    int64_t rows = 0;
    for (int i = 0; i < per_image; ++i) rows += counts[image * per_image + i];
    return lesser(rows, cap);
  }

  // For one block, once every count is written.
  __device__ void tally(const PlanSpec& plan, bool refused = false) const {
    if (!output_starts) return;
    const int64_t total = running_sums(plan.head.images, output_starts, [&](int64_t image) {
      refused |= !plan.steps.transform_of(image).valid;
      return rows_of(image, plan.cap());
    });
    refused = __syncthreads_or(refused);
    if (threadIdx.x == 0)
      *static_cast<volatile int64_t*>(host_counter) = refused ? kRefused : total;
  }
};

// While eta moves the threshold, sequential NMS must decide. This is what it kept until then.
struct Opening {
  Survivors survivors;
  const void* boxes;  // a Candidate<G> for each of its keys
  int64_t length;     // a segment that kept fewer is wholly decided; 0 if there is no opening
};

// Most detectors reach their cap within a few times as many candidates.
inline int64_t likely_examined(const Rule& rule) {
  return lesser(rule.top_n, 8 * lesser<int64_t>(rule.cap, INT32_MAX));
}

// Keeps the scores that pass the threshold. `counts` must be zero.
void select(const PlanSpec& plan, Context& context, const Candidates& candidates);

// Makes shortlists of about `wanted` keys or more, if segments can be far longer than that.
// `counts` must be zero.
void shortlist(const PlanSpec& plan, Context& context, int64_t wanted, uint32_t* counts,
               Candidates& candidates);

// Joins the best `rule.top_n` candidates of each level into one list for each image. `counts` must
// be zero.
Candidates join_levels(const PlanSpec& plan, Context& context, const Candidates& levels,
                       uint32_t* counts);

// The two ways to suppress, with the same result. Each sets `survivors.keys`.
Opening sequential_nms(const PlanSpec& plan, Context& context, const Candidates& candidates,
                       Survivors& survivors);
void parallel_nms(const PlanSpec& plan, Context& context, const Candidates& candidates,
                  const Opening& opening, Survivors& survivors);

}  // namespace detpost::cuda
