#include "cuda/pose/hough.h"

#include <algorithm>
#include <vector>

#include "cuda/pose/peaks.cuh"

namespace detpost::cuda {
namespace {

using namespace voting;

Grid by_cell(const HoughParams& params, const Poll& poll) {
  return {dim3(divide_up(params.cells(), kCellThreads), poll.groups), kCellThreads};
}

int64_t read_count(const Context& context, const unsigned long long* on_device) {
  int64_t count;
  download(context, &count, on_device, sizeof(count));
  return count;
}

void append(const Context& context, std::vector<Peak>& peaks, const Peak* more, int64_t count) {
  peaks.resize(peaks.size() + count);
  if (count) download(context, &peaks[peaks.size() - count], more, count * sizeof(Peak));
}

Centres best_peaks(Context& context, const HoughParams& params, const Electorate& all,
                   bool padded) {
  Peak* peaks = context.take<Peak>(all.group_count);
  int64_t* found_before = context.take<int64_t>(all.group_count + 1);
  int64_t* counters = padded ? all.counts : host_counters(context);
  if (!padded) counters[kPeaksWord] = kNotCounted;
  for_each_poll(context, params, all, false, [&](const Poll& poll) {
    launch(context, {uint32_t(poll.groups), kPeakThreads}, measure_bests, params, poll, peaks,
           counters);
  });
  return {all.group_count, [=](Context& own, const Rows& rows) -> int64_t {
            if (padded) {
              launch(own, {uint32_t(divide_up(all.group_count, kCellThreads)), kCellThreads},
                     write_padded_rows, params, peaks, all.counts, rows);
              return 0;
            }
            launch(own, {1, kPeakThreads}, rank_and_write, params, peaks, all.group_count,
                   found_before, rows);
            return await_count(own, kPeaksWord);
          }};
}

// Each round takes the best peak of every group, and withdraws the votes that it claims.
std::vector<Peak> claim_peaks(Context& context, const HoughParams& params, const Electorate& all) {
  constexpr int kRoundsPerWait = 4;
  // A peak claims at least the voters of its cell.
  Peak* listed = context.take<Peak>(all.voter_count / params.min_votes);
  Leavers* leavers = context.take<Leavers>(all.group_count);
  Voter* left = context.take<Voter>(all.voter_count);
  int64_t count = 0;
  for_each_poll(context, params, all, true, [&](Poll poll) {
    poll.leavers = leavers, poll.left = left;
    int64_t before;
    do {
      for (int round = 0; round < kRoundsPerWait; ++round) {
        launch(context, {uint32_t(poll.groups), kPeakThreads}, claim_bests, params, poll, listed);
        launch_tally(context, params, poll, Tally::kWithdraw);
      }
      before = count, count = read_count(context, all.counter);
    } while (count - before >= kRoundsPerWait);  // with fewer, some round found nothing
  });
  std::vector<Peak> peaks;
  append(context, peaks, listed, count);
  return peaks;
}

// A plateau can hold any number of peaks, so they are counted before they are listed.
std::vector<Peak> window_peaks(Context& context, const HoughParams& params, const Electorate& all) {
  std::vector<Peak> peaks;
  auto* counts = context.take<unsigned long long>(2);
  for_each_poll(context, params, all, true, [&](const Poll& poll) {
    WindowTop* tops = nullptr;
    clear(context, counts, 2 * sizeof(*counts));
    launch(context, by_cell(params, poll), find_window_tops, params, poll, tops, counts);
    const int64_t count = read_count(context, counts);
    if (count == 0) return;
    tops = context.take<WindowTop>(count);
    Peak* measured = context.take<Peak>(count);
    launch(context, by_cell(params, poll), find_window_tops, params, poll, tops, counts + 1);
    launch(context, {uint32_t(count), kCellThreads}, measure_window_tops, params, poll, tops,
           measured);
    append(context, peaks, measured, count);
  });
  return peaks;
}

}  // namespace

Centres find_centres(Context& context, const HoughParams& params, bool padded) {
  Electorate all;
  if (!find_voters(context, params, padded, all)) return {kRefused};
  std::vector<Peak> peaks;
  if (all.group_count > 0) {
    if (!params.several) return best_peaks(context, params, all, padded);
    peaks = params.refine ? claim_peaks(context, params, all) : window_peaks(context, params, all);
  }
  const int64_t count = peaks.size();
  std::sort(peaks.begin(), peaks.end(), ranks_before);
  Peak* ranked = context.take<Peak>(count);
  if (count) upload(context, ranked, peaks.data(), count * sizeof(Peak));
  return {count, [=](Context& own, const Rows& rows) {
            const uint32_t blocks = divide_up(greater<int64_t>(count, params.images), kCellThreads);
            if (blocks)
              launch(own, {blocks, kCellThreads}, write_ranked, params, ranked, count, rows);
            return count;
          }};
}

int64_t draw_votes(Context& context, const HoughParams& params, int32_t* maps) {
  Electorate all;
  if (!find_voters(context, params, false, all)) return kRefused;
  const int64_t cells = int64_t(params.images) * params.cells();
  if (cells) clear(context, maps, cells * sizeof(int32_t));
  for_each_poll(context, params, all, true, [&](const Poll& poll) {
    launch(context, by_cell(params, poll), overlay_maps, params, poll, maps);
  });
  return 0;
}

}  // namespace detpost::cuda
