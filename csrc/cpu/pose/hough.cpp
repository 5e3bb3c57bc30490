#include "cpu/pose/hough.h"

#include <mutex>
#include <optional>

#include "cpu/pose/votes.h"
#include "cpu/threads.h"

namespace detpost::cpu {
namespace {

using namespace hough;

// One class that takes part in one image.
struct Group {
  Subject subject;
  std::vector<int32_t> cells;  // of its voters
};

struct OneThread {
  template <class Total, class Add>
  static Total fold(const Voter* voters, Range range, Add add) {
    Total total;
    for (int32_t i = range.begin; i < range.end; ++i) add(total, voters[i]);
    return total;
  }
};

// Those of one image. False if it is refused.
bool add_groups(const HoughParams& params, int32_t image, std::vector<Group>& groups) {
  std::vector<LabelRun> runs;
  DETPOST_DISPATCH(find_label_runs)(params, image, runs);
  std::vector<int32_t> pixels(params.classes), group_of(params.classes, -1);
  for (const LabelRun& run : runs) {
    if (!params.is_class(run.label)) return false;
    pixels[run.label] += run.length;
  }
  for (int32_t label = 1; label < params.classes; ++label) {
    if (!params.takes_part(pixels[label])) continue;
    group_of[label] = int32_t(groups.size());
    groups.push_back({subject_of(params, image, label), {}});
    if (!groups.back().subject.usable()) return false;
    groups.back().cells.reserve(params.voters_among(pixels[label]));
  }
  std::vector<int64_t> to_next_voter(groups.size());
  for (const LabelRun& run : runs) {
    const int32_t group = group_of[run.label];
    if (group < 0) continue;
    int64_t& next = to_next_voter[group];
    for (; next < run.length; next += params.skip_pixels) {
      groups[group].cells.push_back(run.cell + int32_t(next));
    }
    next -= run.length;
  }
  return true;
}

std::optional<std::vector<Group>> find_groups(const HoughParams& params, int threads) {
  constexpr double kNanosecondsPerPixel = 0.3;
  const double nanoseconds = kNanosecondsPerPixel * params.images * params.cells();
  std::vector<std::vector<Group>> of_image(params.cells() ? params.images : 0);
  std::atomic<bool> refused{false};
  parallel_for(of_image.size(), threads_for(threads, params.images, nanoseconds),
               [&](int64_t image, int) {
                 if (!add_groups(params, int32_t(image), of_image[image])) refused = true;
               });
  if (refused) return std::nullopt;
  std::vector<Group> groups;
  for (auto& some : of_image) std::move(some.begin(), some.end(), std::back_inserter(groups));
  return groups;
}

// Each voter's field lies in a cache line of its own, so the next ones are asked for early.
std::vector<Voter> read_voters(const HoughParams& params, const Group& group, int threads) {
  constexpr double kNanosecondsPerVoter = 30;
  constexpr int64_t kAhead = 16;
  const Dtype dtype = params.vertices.values.dtype;
  const int64_t bytes = dtype == Dtype::kFloat32 ? 4 : dtype == Dtype::kFloat64 ? 8 : 2;
  const int64_t count = group.cells.size();
  std::vector<Voter> voters(count);
  parallel_for(count, threads_for(threads, count, kNanosecondsPerVoter * count),
               [&](int64_t i, int) {
                 const int32_t later = group.cells[lesser(i + kAhead, count - 1)];
                 const int64_t offset = field_offset(params, group.subject, later);
                 for (int64_t channel = 0; channel < 3; ++channel) {
                   __builtin_prefetch(params.vertices.values.as<char>() +
                                      (offset + channel * params.vertices.strides[3]) * bytes);
                 }
                 voters[i] = voter_at(params, group.subject, group.cells[i]);
               });
  return voters;
}

Voters voters_of(const HoughParams& params, std::vector<Voter>& items) {
  Voters voters = {items.data(), int32_t(items.size()), 0};
  for (const Voter& voter : items) voters.radius = greater(voters.radius, voter.radius(params));
  return voters;
}

// Calls `work(index, threads)` for each group, with the threads that are left over for it.
template <class Work>
void for_each_group(const std::vector<Group>& groups, int threads, Work work) {
  constexpr double kNanosecondsPerVoter = 200;
  double voters = 0;
  for (const Group& group : groups) voters += double(group.cells.size());
  const int workers = threads_for(threads, groups.size(), voters * kNanosecondsPerVoter);
  parallel_for(groups.size(), workers, [&](int64_t index, int) { work(index, threads / workers); });
}

std::vector<Peak> window_peaks(const HoughParams& params, const Subject& subject,
                               const Voters& voters, VoteMap& map, int threads) {
  constexpr double kNanosecondsPerVoter = 4;
  const auto votes_at = [&](int32_t x, int32_t y) { return map.at(x, y); };
  map.count_from(params.min_votes);
  std::vector<Best> cells;
  for (int32_t y = map.rows().begin; y < map.rows().end; ++y) {
    for (int32_t x = map.columns().begin; x < map.columns().end; ++x) {
      if (tops_window(params, x, y, votes_at))
        cells.push_back(Best::of(params, map.at(x, y), x, y));
    }
  }
  std::vector<Peak> peaks(cells.size());
  const double nanoseconds = kNanosecondsPerVoter * voters.count * double(cells.size());
  parallel_for(cells.size(), threads_for(threads, cells.size(), nanoseconds), [&](int64_t i, int) {
    peaks[i] = measure<OneThread>(params, subject, voters, cells[i]);
  });
  return peaks;
}

std::vector<Peak> find_peaks(const HoughParams& params, const Group& group, int threads) {
  std::vector<Voter> items = read_voters(params, group, threads), leaving;
  const Voters voters = voters_of(params, items);
  VoteMap map(params, voters, threads);
  if (params.several && !params.refine)
    return window_peaks(params, group.subject, voters, map, threads);

  std::vector<Peak> peaks;
  while (true) {
    const Peak peak = measure<OneThread>(params, group.subject, voters, map.best());
    if (peak.votes) peaks.push_back(peak);
    if (!peak.votes || !params.several) return peaks;
    const Claim claim(params, voters, peak);
    leaving.clear();
    for (int32_t i = claim.candidates.begin; i < claim.candidates.end; ++i) {
      if (!claim.takes(items[i])) continue;
      leaving.push_back(items[i]);
      items[i].silence();
    }
    map.withdraw(leaving);
  }
}

}  // namespace

Centres find_centres(const Context& context, const HoughParams& params, bool padded) {
  const auto groups = find_groups(params, context.threads);
  if (!groups) return {kRefused};
  std::vector<std::vector<Peak>> of_group(groups->size());
  for_each_group(*groups, context.threads, [&](int64_t index, int threads) {
    of_group[index] = find_peaks(params, (*groups)[index], threads);
  });
  std::vector<Peak> peaks;
  for (const auto& some : of_group) peaks.insert(peaks.end(), some.begin(), some.end());
  if (padded) {
    std::vector<Peak> of_class(int64_t(params.images) * params.classes);
    for (const Peak& peak : peaks)
      of_class[int64_t(peak.image) * params.classes + peak.label] = peak;
    return {0, [params, of_class](Context&, const Rows& rows) -> int64_t {
              for (size_t i = 0; i < of_class.size(); ++i) {
                const int32_t label = i % params.classes;
                write_padded(params, &of_class[i - label], rows, i / params.classes, label);
              }
              return 0;
            }};
  }
  std::sort(peaks.begin(), peaks.end(), ranks_before);
  return {int64_t(peaks.size()), [params, peaks](Context&, const Rows& rows) -> int64_t {
            for (size_t row = 0; row < peaks.size(); ++row)
              write_row(params, peaks[row], rows, row);
            for (int32_t image = 0; image < params.images; ++image)
              write_shape(params, rows, image);
            return peaks.size();
          }};
}

int64_t draw_votes(const Context& context, const HoughParams& params, int32_t* maps) {
  const auto groups = find_groups(params, context.threads);
  if (!groups) return kRefused;
  std::fill_n(maps, int64_t(params.images) * params.cells(), 0);
  std::mutex drawing;
  for_each_group(*groups, context.threads, [&](int64_t index, int threads) {
    const Group& group = (*groups)[index];
    std::vector<Voter> items = read_voters(params, group, threads);
    VoteMap map(params, voters_of(params, items), threads);
    map.count_from(1);
    const std::lock_guard<std::mutex> lock(drawing);
    for (int32_t y = map.rows().begin; y < map.rows().end; ++y) {
      int32_t* row = maps + int64_t(group.subject.image) * params.cells() + y * params.width;
      for (int32_t x = map.columns().begin; x < map.columns().end; ++x) {
        row[x] = greater(row[x], map.at(x, y));
      }
    }
  });
  return 0;
}

}  // namespace detpost::cpu
