// Overlap matrices on the CPU. Threads go across rows.
#include <vector>

#include "cpu/bounds_index.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

template <class G, class Out>
void paired(const IouJob& job, int threads) {
  constexpr int64_t kRowsPerTask = 1024;
  const int64_t tasks = divide_up(job.rows_a, kRowsPerTask);
  parallel_for(tasks, threads_for(threads, tasks, job.rows_a * 20.0), [&](int64_t task, int) {
    for (int64_t i = task * kRowsPerTask; i < std::min(job.rows_a, (task + 1) * kRowsPerTask);
         ++i) {
      static_cast<Out*>(job.out)[i] = Out(overlap_or_zero<G>(
          job.spec, read_shape<G>(job.spec, job.a, i), read_shape<G>(job.spec, job.b, i)));
    }
  });
}

// Upright IoU is cheap enough to compute for every pair, a vector at a time.
template <class G>
void dense_matrix(const IouJob& job, int threads) {
  using Real = typename G::Real;
  const int64_t columns = job.rows_b;
  std::vector<Real> sides(4 * columns);
  Real *x1 = sides.data(), *y1 = x1 + columns, *x2 = y1 + columns, *y2 = x2 + columns;
  for (int64_t j = 0; j < columns; ++j) {
    const auto box = read_shape<G>(job.spec, job.b, j);
    x1[j] = box.x1, y1[j] = box.y1, x2[j] = box.x2, y2[j] = box.y2;
  }
  parallel_for(job.rows_a, threads, [&, x1, y1, x2, y2, columns](int64_t i, int) {
    BoxSpec spec;  // its measure is a constant, so the loop has no branch
    spec.wide = true;
    spec.offset = job.spec.offset;
    const auto box = read_shape<G>(job.spec, job.a, i);
    Real* __restrict out = static_cast<Real*>(job.out) + i * columns;
    for (int64_t j = 0; j < columns; ++j) {
      out[j] = overlap_or_zero<G>(spec, box, {x1[j], y1[j], x2[j], y2[j]});
    }
  });
}

// Otherwise only the pairs whose bounds touch are computed.
template <class G, class Out>
void sparse_matrix(const IouJob& job, int threads) {
  const BoxSpec& spec = job.spec;
  struct Column {
    typename G::Shape shape;
    int64_t index;
  };
  Buffer<Column> columns;
  BoundsIndex index;
  index.restart(0);
  for (int64_t j = 0; j < job.rows_b; ++j) {
    const auto shape = read_shape<G>(spec, job.b, j);
    const Bounds bounds = G::core(shape, spec.offset, 0);
    if (bounds.empty()) continue;
    index.insert({bounds, 0, 1});
    columns.append({shape, j});
  }
  parallel_for(job.rows_a, threads, [&](int64_t i, int) {
    Out* out = static_cast<Out*>(job.out) + i * job.rows_b;
    std::fill_n(out, job.rows_b, Out(0));
    const auto shape = read_shape<G>(spec, job.a, i);
    const Bounds bounds = G::core(shape, spec.offset, 0);
    if (bounds.empty()) return;
    index.any({bounds, 0, 1}, [&](uint32_t id) {
      Out& entry = out[columns[id].index];
      if (entry == 0) entry = Out(overlap_or_zero<G>(spec, shape, columns[id].shape));
      return false;
    });
  });
}

template <class G, class Out>
void run(const IouJob& job, Context& context) {
  if (job.paired) return paired<G, Out>(job, context.threads);
  const int threads = threads_for(context.threads, job.rows_a, 0.5 * job.rows_a * job.rows_b);
  if constexpr (G::kColumns == 4) {
    if (job.spec.measure == Measure::kIou) return dense_matrix<G>(job, threads);
  }
  sparse_matrix<G, Out>(job, threads);
}

}  // namespace

void iou(const IouJob& job, Context& context) {
  with_geometry(job.spec, [&](auto geometry) {
    using G = decltype(geometry);
    if constexpr (G::kColumns != 4) {
      if (!job.spec.wide) return run<G, float>(job, context);
    }
    run<G, typename G::Real>(job, context);
  });
}

DETPOST_TARGET_END
