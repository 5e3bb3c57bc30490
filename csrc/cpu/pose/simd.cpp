#include "cpu/pose/simd.h"

DETPOST_TARGET_BEGIN

// Where the run that begins at `x` ends. Most runs are long, so whole blocks are tried first.
template <class Label>
static int32_t end_of_run(const Label* row, int64_t step, int32_t x, int32_t width) {
  constexpr int32_t kBlock = 32;
  const Label label = row[x * step];
  if (++x == width || row[x * step] != label) return x;
  for (; step == 1 && x + kBlock <= width; x += kBlock) {
    const Label* block = row + x;
    Label differences = 0;
    for (int32_t i = 0; i < kBlock; ++i) differences |= block[i] ^ label;
    if (differences) break;
  }
  while (x < width && row[x * step] == label) ++x;
  return x;
}

template <class Label>
static void find_runs(const hough::HoughParams& params, int32_t image,
                      std::vector<LabelRun>& runs) {
  const int64_t step = params.labels.strides[2];
  for (int32_t y = 0; y < params.height; ++y) {
    const Label* row = params.labels.values.as<Label>() + params.labels.offset(image, y);
    for (int32_t x = 0, end; x < params.width; x = end) {
      end = end_of_run(row, step, x, params.width);
      if (row[x * step] != 0) runs.push_back({row[x * step], y * params.width + x, end - x});
    }
  }
}

void find_label_runs(const hough::HoughParams& params, int32_t image, std::vector<LabelRun>& runs) {
  if (params.labels.values.dtype == Dtype::kInt64) return find_runs<int64_t>(params, image, runs);
  if (params.labels.values.dtype == Dtype::kInt32) return find_runs<int32_t>(params, image, runs);
  find_runs<uint8_t>(params, image, runs);
}

// Finding the places apart from marking them lets that loop be vectorised, and keeps its long
// latency out of the other.
template <bool kSingleRows>
static void mark(const Band band, const hough::Voter* voters, size_t count, int32_t weight,
                 int32_t* steps) {
  constexpr size_t kBatch = 32;
  const hough::Voter* batch[kBatch];
  uint32_t begins[kBatch][kStrips], ends[kBatch][kStrips];
  for (size_t next = 0; next < count;) {
    size_t size = 0;
    for (; next < count && size < kBatch; ++next) {
      batch[size] = voters + next;
      size += (voters[next].rows.begin < band.rows().end) & (band.top < voters[next].rows.end);
    }
    for (size_t i = 0; i < size; ++i) {
      const hough::Voter& voter = *batch[i];
#pragma GCC unroll 1  // or it is unrolled before the vectoriser sees it
      for (int32_t strip = 0; strip < kStrips; ++strip) {
        const int32_t top = band.top + strip * (kSingleRows ? 1 : band.strip_rows);
        const hough::Range span =
            kSingleRows ? hough::span_in_row(voter, top, band.columns)
                        : hough::span_in_rows(voter, {top, top + band.strip_rows}, band.columns);
        begins[i][strip] = (span.begin - band.columns.begin) * kStrips + strip;
        ends[i][strip] = (span.end - band.columns.begin) * kStrips + strip;
      }
    }
    for (size_t i = 0; i < size; ++i) {
      for (int32_t strip = 0; strip < kStrips; ++strip) steps[begins[i][strip]] += weight;
      for (int32_t strip = 0; strip < kStrips; ++strip) steps[ends[i][strip]] -= weight;
    }
  }
}

void mark_spans(const Band& band, const hough::Voter* voters, size_t count, int32_t weight,
                BandColumn* steps) {
  const auto run = band.strip_rows == 1 ? mark<true> : mark<false>;
  run(band, voters, count, weight, reinterpret_cast<int32_t*>(steps));
}

void sum_steps(const BandColumn* __restrict steps, size_t width, BandColumn* __restrict votes,
               BandColumn& most) {
  BandColumn running = {}, top = {};
  for (size_t x = 0; x < width; ++x) {
#pragma GCC unroll 1
    for (int32_t strip = 0; strip < kStrips; ++strip) {
      running.strips[strip] += steps[x].strips[strip];
      votes[x].strips[strip] += running.strips[strip];
      top.strips[strip] = greater(top.strips[strip], votes[x].strips[strip]);
    }
  }
  most = top;
}

DETPOST_TARGET_END
