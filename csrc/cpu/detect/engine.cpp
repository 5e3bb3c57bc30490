// The engine on the CPU. Threads go across images.
#include <algorithm>
#include <vector>

#include "cpu/detect/rows.h"
#include "cpu/detect/select.h"
#include "cpu/detect/sequential_nms.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

// One thread's scratch memory, and the rows of the images that it took.
template <class G>
struct alignas(128) Worker {
  SelectScratch scratch;
  Ranking ranking, level_ranking;
  SequentialNms<G> nms;
  BinMeans means;
  const PlanSpec* decoding;  // for the image at hand
  Buffer<Key> kept;
  HeldRows held;

  // Leaves the image's kept keys in `kept`, in rank order, and returns how many count.
  int64_t detect(const PlanSpec& plan, int64_t image) {
    decoding = &means.restart(plan, image);
    const Head& head = decoding->head;
    const Rule& rule = plan.rule;
    kept.clear();
    const auto select_level = [&](int level, Buffer<Key>& keys) {
      select(head, head.levels[level], image, rule, scratch, keys);
    };
    if (rule.suppress_per_level) {
      for (int level = 0; level < head.level_count; ++level) {
        const size_t middle = kept.size();
        select_level(level, ranking.restart());
        nms.run(head, rule, image, rule.top_n, ranking, means, kept);
        std::inplace_merge(kept.data(), kept.data() + middle, kept.data() + kept.size());
      }
    } else {
      Buffer<Key>& keys = ranking.restart();
      for (int level = 0; level < head.level_count; ++level) {
        select_level(level, rule.top_n_per_level ? level_ranking.restart() : keys);
        if (!rule.top_n_per_level) continue;
        const Buffer<Key>& best = level_ranking.keep_best(size_t(rule.top_n));
        std::copy_n(best.data(), best.size(), keys.room(best.size()));
        keys.grow(best.size());
      }
      nms.run(head, rule, image, rule.top_n_per_level ? kNoLimit : rule.top_n, ranking, means,
              kept);
    }
    return std::min(int64_t(kept.size()), rule.cap);
  }

  // Takes out the keys that the steps drop. Returns how many count then, or kRefused.
  int64_t sift(int64_t image, int64_t count) {
    const PlanSpec& plan = *decoding;
    const Transform transform = plan.steps.transform_of(image);
    if (!transform.valid && !plan.padded) return kRefused;
    if (!plan.steps.drops) return count;
    int64_t left = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Fate fate = plan.steps.fate_of<G>(plan.head, transform, image, kept[i]);
      if (fate == Fate::kRefused) return kRefused;
      if (fate == Fate::kKept) kept[left++] = kept[i];
    }
    return std::min(left, plan.steps.cap);
  }

  void write(int64_t image, int64_t count, const Output& out) const {
    const PlanSpec& plan = *decoding;
    const Transform transform = plan.steps.transform_of(image);
    for (int64_t i = 0; i < count; ++i) write_row<G>(plan, transform, out, i, image, kept[i]);
  }
};

struct ImageResult {
  int worker;
  size_t start;  // in that worker's held rows
  int64_t count, first_output_row;
};

// Rough costs, only to judge whether threads pay.
constexpr double kNanosecondsPerScore = 0.15, kNanosecondsPerRow = 15, kNanosecondsPerOutput = 5;

template <class G>
int64_t run(const PlanSpec& plan, Context& context, const MakeOutput& make_output) {
  const Head& head = plan.head;
  const double rows = double(head.rows_before(head.images));
  const int threads =
      threads_for(context.threads, head.images,
                  rows * (kNanosecondsPerRow + head.classes * kNanosecondsPerScore));

  // Small calls reuse their memory; fresh pages would cost more than the work.
  constexpr double kMostRowsKept = 1 << 20;
  thread_local std::vector<Worker<G>> reused;
  std::vector<Worker<G>> fresh;
  const bool small = double(head.longest) * head.candidates_per_row() <= kMostRowsKept &&
                     std::min(rows * head.candidates_per_row(),
                              double(head.images) * plan.rule.cap) <= kMostRowsKept;
  std::vector<Worker<G>>& workers = small ? reused : fresh;
  if (workers.size() < size_t(threads)) workers.resize(threads);
  for (Worker<G>& worker : workers) worker.held.clear();

  // A batch's rows are decoded while their image is in the cache. One image's go straight out.
  const bool batch = head.images > 1;
  const size_t box_bytes = G::kColumns * (head.spec.wide ? sizeof(double) : sizeof(float));
  std::vector<ImageResult> results(head.images);
  parallel_for(head.images, threads, [&](int64_t image, int thread) {
    Worker<G>& worker = workers[thread];
    const int64_t count = worker.sift(image, worker.detect(plan, image));
    results[image] = {thread, worker.held.size(), count, 0};
    if (batch && count > 0) worker.write(image, count, worker.held.add(count, box_bytes));
  });

  int64_t total = 0;
  for (ImageResult& result : results) {
    if (result.count == kRefused) return kRefused;
    result.first_output_row = total;
    total += plan.padded ? plan.cap() : result.count;
  }
  const Output out = make_output(total);
  const int writers =
      threads_for(context.threads, head.images, double(total) * kNanosecondsPerOutput);
  parallel_for(head.images, writers, [&](int64_t image, int) {
    const ImageResult& result = results[image];
    const Worker<G>& worker = workers[result.worker];
    if (!batch) {
      worker.write(image, result.count, out);
    } else if (result.count) {
      worker.held.copy(result.start, result.count, image, out, result.first_output_row);
    }
    for (int64_t i = result.count; plan.padded && i < plan.cap(); ++i)
      write_row<G>(plan, {}, out, result.first_output_row + i, image, kNoKey);
    write_image(plan.steps.transform_of(image), out, image, result.count);
  });
  return total;
}

}  // namespace

int64_t detect(const PlanSpec& plan, Context& context, const MakeOutput& make_output) {
  return with_geometry(plan.head.spec, [&](auto geometry) {
    return run<decltype(geometry)>(plan, context, make_output);
  });
}

DETPOST_TARGET_END
