// Overlap matrices on the CPU. Threads go across rows.
#include <vector>

#include "cpu/kernels.h"
#include "cpu/overlap/bounds_index.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

template <class G, class Out>
void paired(const IouParams& params, int threads) {
  constexpr int64_t kRowsPerTask = 1024;
  const int64_t tasks = divide_up(params.rows_a, kRowsPerTask);
  parallel_for(tasks, threads_for(threads, tasks, params.rows_a * 20.0), [&](int64_t task, int) {
    for (int64_t i = task * kRowsPerTask; i < std::min(params.rows_a, (task + 1) * kRowsPerTask);
         ++i) {
      static_cast<Out*>(params.out)[i] =
          Out(overlap_or_zero<G>(params.spec, read_shape<G>(params.spec, params.a, i),
                                 read_shape<G>(params.spec, params.b, i)));
    }
  });
}

// Upright IoU is cheap enough to compute for every pair, a vector at a time.
template <class G>
void dense_matrix(const IouParams& params, int threads) {
  using Real = typename G::Real;
  const int64_t columns = params.rows_b;
  std::vector<Real> sides(4 * columns);
  Real *x1 = sides.data(), *y1 = x1 + columns, *x2 = y1 + columns, *y2 = x2 + columns;
  for (int64_t j = 0; j < columns; ++j) {
    const auto box = read_shape<G>(params.spec, params.b, j);
    x1[j] = box.x1, y1[j] = box.y1, x2[j] = box.x2, y2[j] = box.y2;
  }
  parallel_for(params.rows_a, threads, [&, x1, y1, x2, y2, columns](int64_t i, int) {
    BoxSpec spec;  // its measure is a constant, so the loop has no branch
    spec.wide = true;
    spec.offset = params.spec.offset;
    const auto box = read_shape<G>(params.spec, params.a, i);
    Real* __restrict out = static_cast<Real*>(params.out) + i * columns;
    for (int64_t j = 0; j < columns; ++j) {
      out[j] = overlap_or_zero<G>(spec, box, {x1[j], y1[j], x2[j], y2[j]});
    }
  });
}

// Otherwise only the pairs whose bounds touch are computed.
template <class G, class Out>
void sparse_matrix(const IouParams& params, int threads) {
  const BoxSpec& spec = params.spec;
  struct Column {
    typename G::Shape shape;
    int64_t index;
  };
  Buffer<Column> columns;
  BoundsIndex index;
  index.restart(0);
  for (int64_t j = 0; j < params.rows_b; ++j) {
    const auto shape = read_shape<G>(spec, params.b, j);
    const Bounds bounds = G::inner_bounds(shape, spec.offset, 0);
    if (bounds.empty()) continue;
    index.insert({bounds, 0, 1});
    columns.append({shape, j});
  }
  parallel_for(params.rows_a, threads, [&](int64_t i, int) {
    Out* out = static_cast<Out*>(params.out) + i * params.rows_b;
    std::fill_n(out, params.rows_b, Out(0));
    const auto shape = read_shape<G>(spec, params.a, i);
    const Bounds bounds = G::inner_bounds(shape, spec.offset, 0);
    if (bounds.empty()) return;
    index.any({bounds, 0, 1}, [&](uint32_t id) {
      Out& entry = out[columns[id].index];
      if (entry == 0) entry = Out(overlap_or_zero<G>(spec, shape, columns[id].shape));
      return false;
    });
  });
}

template <class G, class Out>
void run(const IouParams& params, Context& context) {
  if (params.paired) return paired<G, Out>(params, context.threads);
  const int threads =
      threads_for(context.threads, params.rows_a, 0.5 * params.rows_a * params.rows_b);
  if constexpr (G::kColumns == 4) {
    if (params.spec.measure == Measure::kIou) return dense_matrix<G>(params, threads);
  }
  sparse_matrix<G, Out>(params, threads);
}

}  // namespace

void iou(const IouParams& params, Context& context) {
  with_geometry(params.spec, [&](auto geometry) {
    using G = decltype(geometry);
    if constexpr (G::kColumns != 4) {
      if (!params.spec.wide) return run<G, float>(params, context);
    }
    run<G, typename G::Real>(params, context);
  });
}

DETPOST_TARGET_END
