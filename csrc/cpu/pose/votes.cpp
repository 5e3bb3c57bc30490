#include "cpu/pose/votes.h"

#include <numeric>

#include "cpu/threads.h"

namespace detpost::cpu {

using hough::Best;
using hough::Range;
using hough::Voter;

namespace {

// Every band reads its voters again, so they are taken in portions that stay in the cache. On a
// 3840 x 2160 map with 830,000 voters, that saves about 40% of the time.
constexpr size_t kPortion = 32768;

struct Coverage {
  Range rows = {0, 0}, columns = {0, 0};  // the rows begin with a band
  double spans = 0;
};

Coverage coverage_of(const hough::HoughParams& params, const std::vector<Voter>& voters) {
  Range rows = {params.height, 0}, columns = {params.width, 0};
  int64_t spans = 0;
  for (const Voter& voter : voters) {
    if (voter.rows.begin == voter.rows.end) continue;
    rows = {lesser(rows.begin, voter.rows.begin), greater(rows.end, voter.rows.end)};
    const int32_t x = int32_t(voter.place.x), radius = voter.radius(params);
    columns = {lesser(columns.begin, x - radius), greater(columns.end, x + radius + 1)};
    spans += voter.rows.end - voter.rows.begin;
  }
  if (spans == 0) return {};
  return {{rows.begin / kBandRows * kBandRows, rows.end},
          {greater(columns.begin, 0), lesser(columns.end, params.width)},
          double(spans)};
}

int32_t bands_in(Range rows) { return int32_t(divide_up(rows.end - rows.begin, kBandRows)); }

}  // namespace

VoteMap::VoteMap(const hough::HoughParams& params, const std::vector<Voter>& voters, int threads,
                 bool keep)
    : params_(params), threads_(threads) {
  const Coverage covered =
      params.rays ? Coverage{{0, params.height}, {0, params.width}} : coverage_of(params, voters);
  rows_ = covered.rows, columns_ = covered.columns;
  band_bests_.resize(bands_in(rows_));
  if (keep || params.rays || voters.size() > kPortion) votes_.resize(band_bests_.size() * width());
  params.rays ? add_rays(voters) : add_cones(voters, 1);
}

Best VoteMap::best() const {
  Best best;
  for (const Best& in_band : band_bests_) best.merge(in_band);
  return best;
}

void VoteMap::add_cones(const std::vector<Voter>& voters, int32_t weight) {
  constexpr double kNanosecondsPerSpan = 1.5;
  const Coverage covered = coverage_of(params_, voters);
  const int32_t bands = bands_in(covered.rows);
  const int workers = threads_for(threads_, bands, covered.spans * kNanosecondsPerSpan);
  // Each stripe looks at every voter, so there are just enough of them to even out the work.
  const int64_t stripes = lesser(workers == 1 ? 1 : 4 * workers, bands);
  const auto top_of = [&](int64_t stripe) {
    return covered.rows.begin + int32_t(stripe * bands / stripes) * kBandRows;
  };
  parallel_for(stripes, workers, [&](int64_t stripe, int) {
    for (size_t first = 0; first < voters.size(); first += kPortion) {
      const size_t count = lesser(kPortion, voters.size() - first);
      sweep(&voters[first], count, {top_of(stripe), top_of(stripe + 1)}, weight);
    }
  });
}

// Goes down the bands with a list of the voters whose cones have begun and not yet ended.
void VoteMap::sweep(const Voter* voters, size_t count, Range rows, int32_t weight) {
  const auto for_each_arrival = [&](auto visit) {
    for (size_t i = 0; i < count; ++i) {
      const Voter& voter = voters[i];
      if (!voter.rows.meets(rows)) continue;
      visit(greater(voter.rows.begin - rows.begin, 0) / kBandRows, voter);
    }
  };
  std::vector<int32_t> starts(bands_in(rows) + 1);
  for_each_arrival([&](int32_t band, const Voter&) { ++starts[band]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<const Voter*> arrivals(starts.back()), active;
  for_each_arrival([&](int32_t band, const Voter& voter) { arrivals[--starts[band]] = &voter; });

  const auto add = DETPOST_DISPATCH(add_spans);
  std::vector<BandColumn> steps(width() + 1), unkept;
  for (int32_t index = 0, top = rows.begin; top < rows.end; ++index, top += kBandRows) {
    size_t staying = 0;
    for (const Voter* voter : active) {
      active[staying] = voter;
      staying += voter->rows.end > top;
    }
    active.resize(staying);
    active.insert(active.end(), arrivals.begin() + starts[index],
                  arrivals.begin() + starts[index + 1]);
    if (active.empty()) continue;
    if (votes_.empty()) unkept.assign(width(), {});
    BandColumn* votes = votes_.empty() ? unkept.data() : &votes_[column_index(columns_.begin, top)];
    const Band band = {top, columns_, votes, steps.data()};
    note_best(band, add(band, active, weight));
  }
}

void VoteMap::note_best(const Band& band, const BandColumn& most) {
  const int32_t* last = most.rows + lesser(kBandRows, params_.height - band.top);
  const int32_t row = int32_t(std::max_element(most.rows, last) - most.rows);
  int32_t x = 0;
  while (band.votes[x].rows[row] != most.rows[row]) ++x;
  band_bests_[(band.top - rows_.begin) / kBandRows] =
      Best::of(params_, most.rows[row], columns_.begin + x, band.top + row);
}

// A ray crosses bands, so each further thread votes into a map of its own.
void VoteMap::add_rays(const std::vector<Voter>& voters) {
  constexpr int64_t kVotersPerRow = 16;  // of each such map: then adding them up costs little
  const int64_t count = voters.size();
  const double nanoseconds = double(count) * params_.width;  // about one for each column
  const int workers = threads_for(threads_, count / (kVotersPerRow * params_.height), nanoseconds);
  std::vector<std::vector<BandColumn>> others(workers - 1, votes_);
  parallel_for(count, workers, [&](int64_t index, int worker) {
    BandColumn* votes = worker ? others[worker - 1].data() : votes_.data();
    const size_t stride = width();
    hough::walk_ray(params_, voters[index], [=](uint32_t x, uint32_t y) {
      ++votes[y / kBandRows * stride + x].rows[y % kBandRows];
    });
  });
  for (int32_t y = 0; y < params_.height; ++y) {
    Best best;
    for (int32_t x = 0; x < params_.width; ++x) {
      int32_t& votes = votes_[column_index(x, y)].rows[y % kBandRows];
      for (const auto& other : others) votes += other[column_index(x, y)].rows[y % kBandRows];
      best.merge(Best::of(params_, votes, x, y));
    }
    band_bests_[y / kBandRows].merge(best);
  }
}

}  // namespace detpost::cpu
