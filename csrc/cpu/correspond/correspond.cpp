#include "cpu/correspond/correspond.h"

#include <memory>

#include "cpu/threads.h"

DETPOST_TARGET_BEGIN

using namespace correspond;

namespace {

// One thread as a team; see common/correspond/team.h. The lanes of a sum are those of its vectors.
struct Loops {
  template <class Visit>
  void each(int32_t count, Visit visit) {
    for (int32_t i = 0; i < count; ++i) visit(i);
  }

  template <class Key>
  uint64_t least(int32_t count, Key key) {
    uint64_t best = ~uint64_t(0);
    for (int32_t i = 0; i < count; ++i) best = lesser<uint64_t>(best, key(i));
    return best;
  }

  template <class Is, class Put>
  int32_t select(int32_t rows, int32_t columns, Is is, Put put) {
    int32_t count = 0;
    for (int32_t row = 0; row < rows; ++row) {
      for (int32_t column = 0; column < columns; ++column) {
        if (is(row, column)) put(count++, row, column);
      }
    }
    return count;
  }

  template <class Terms>
  auto sum(int32_t count, Terms terms) {
    using Total = decltype(terms(0));
    alignas(64) float lanes[Total::kSize][kLanes];
    // Lanes without a term hold +0, and adding them would change nothing.
    const int used =
        kLanesInRow * clamp<int>(divide_up(count, kLanesInRow), 1, kLanes / kLanesInRow);
    for (auto& lane : lanes) std::fill_n(lane, used, 0.0f);
    for (int32_t first = 0; first < count; first += kLanes) {
      const int32_t size = lesser(kLanes, count - first);
#pragma GCC ivdep
      for (int32_t lane = 0; lane < size; ++lane) {
        const Total term = terms(first + lane);
        DETPOST_UNROLL
        for (int k = 0; k < Total::kSize; ++k) lanes[k][lane] += term[k];
      }
    }
    Total total;
    for (int k = 0; k < Total::kSize; ++k) {
      float* row = lanes[k];
      for (int first = kLanesInRow; first < used; first += kLanesInRow) {
        for (int lane = 0; lane < kLanesInRow; ++lane) row[lane] += row[first + lane];
      }
      for (int half = kLanesInRow / 2; half; half /= 2) {
        for (int lane = 0; lane < half; ++lane) row[lane] += row[lane + half];
      }
      total[k] = row[0];
    }
    return total;
  }
};

// Flattened, so that all of a kernel gets this target's instructions.
template <class Kernel>
__attribute__((flatten, noinline)) void run_task(const typename Kernel::Params& given,
                                                 int64_t task) {
  const typename Kernel::Params params = given;  // a copy, which no store can alias
  typename Kernel::Shared shared;
  Loops team;
  Kernel::run(team, shared, params, task);
}

struct Host {
  int threads;
  std::vector<std::unique_ptr<char[]>> blocks;

  template <class T>
  T* scratch(int64_t count) {
    return reinterpret_cast<T*>(blocks.emplace_back(new char[count * sizeof(T)]).get());
  }
  template <class T>
  const T* input(const T* values, int64_t) {
    return values;
  }
  template <class T>
  T* output(T* values, int64_t) {
    return values;
  }
  void fetch(void*, const void*, int64_t) {}

  template <class Kernel>
  void run(const typename Kernel::Params& params, int64_t tasks) {
    constexpr double kNanosecondsEach = 100e3;
    parallel_for(tasks, threads_for(threads, tasks, tasks * kNanosecondsEach),
                 [&](int64_t task, int) { run_task<Kernel>(params, task); });
  }
};

void perform(Host& host, const CensusCall& call) {
  const double cells = double(call.images) * call.map.height * call.map.width;
  parallel_for(call.images, threads_for(host.threads, call.images, cells), [&](int64_t image, int) {
    const LabelMap map = call.map;
    Census* census = call.census + image * call.classes;
    std::fill_n(census, call.classes, Census{});
    for (int32_t y = 0; y < map.height; ++y) {
      count_runs(map, call.classes, image, y, 0, map.width, [&](int32_t label, const Census& run) {
        Census& all = census[label];
        all = {all.pixels + run.pixels, greater(all.from_right, run.from_right),
               greater(all.from_bottom, run.from_bottom), greater(all.from_left, run.from_left),
               run.from_top};
      });
    }
  });
}

}  // namespace

template <class Call>
void run_correspond(const Context& context, const Call& call) {
  Host host = {context.threads, {}};
  perform(host, call);
}

template void run_correspond(const Context&, const CensusCall&);
template void run_correspond(const Context&, const VotingCall&);
template void run_correspond(const Context&, const KeypointPoseCall&);
template void run_correspond(const Context&, const MapPoseCall&);

DETPOST_TARGET_END
