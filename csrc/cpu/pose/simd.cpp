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

// Marks where each span begins and ends. Finding the places apart from marking them lets the
// first loop be vectorised, and keeps its long latency out of the second.
static void mark_spans(const Band& band, const hough::Voter* const* voters, size_t count,
                       int32_t weight) {
  constexpr size_t kBatch = 32;
  const int32_t top = band.top;
  const hough::Range columns = band.columns;
  int32_t* steps = reinterpret_cast<int32_t*>(band.steps);
  uint32_t begins[kBatch][kBandRows], ends[kBatch][kBandRows];
  for (size_t first = 0; first < count; first += kBatch) {
    const size_t batch = lesser(kBatch, count - first);
    for (size_t i = 0; i < batch; ++i) {
      const hough::Voter& voter = *voters[first + i];
#pragma GCC unroll 1  // or it is unrolled before the vectoriser sees it
      for (int32_t row = 0; row < kBandRows; ++row) {
        const hough::Range span = hough::span_in_row(voter, top + row, columns);
        begins[i][row] = (span.begin - columns.begin) * kBandRows + row;
        ends[i][row] = (span.end - columns.begin) * kBandRows + row;
      }
    }
    for (size_t i = 0; i < batch; ++i) {
      for (int32_t row = 0; row < kBandRows; ++row) steps[begins[i][row]] += weight;
      for (int32_t row = 0; row < kBandRows; ++row) steps[ends[i][row]] -= weight;
    }
  }
}

BandColumn add_spans(const Band& band, const std::vector<const hough::Voter*>& voters,
                     int32_t weight) {
  mark_spans(band, voters.data(), voters.size(), weight);
  const int32_t width = band.columns.end - band.columns.begin;
  BandColumn* __restrict votes = band.votes;
  BandColumn* __restrict steps = band.steps;
  BandColumn running = {}, most = {};
  for (int32_t x = 0; x < width; ++x) {
#pragma GCC unroll 1
    for (int32_t row = 0; row < kBandRows; ++row) {
      running.rows[row] += steps[x].rows[row];
      steps[x].rows[row] = 0;
      votes[x].rows[row] += running.rows[row];
      most.rows[row] = greater(most.rows[row], votes[x].rows[row]);
    }
  }
  steps[width] = {};
  return most;
}

DETPOST_TARGET_END
