#include <nanobind/stl/array.h>

#include "bindings/bindings.h"
#include "cpu/kernels.h"
#include "cpu/match/suppress.h"

namespace detpost {
namespace {

// Returns the end of the run lengths. A run that goes on in the next column has two equal edges.
uint32_t* write_runs(const MaskEdges::Row& mask, uint32_t* __restrict out) {
  const uint32_t* edges = mask.edges;
  const size_t count = mask.count - 1;
  uint32_t before = 0, repeats = 0;
  out[0] = edges[0];
  for (size_t i = 1; i <= count; ++i) repeats |= (out[i] = edges[i] - edges[i - 1]) == 0;
  if (!repeats) return out + count + 1;
  for (size_t i = 0; i < count; ++i) {
    if (i + 1 < count && edges[i] == edges[i + 1]) {
      ++i;
    } else {
      *out++ = edges[i] - before, before = edges[i];
    }
  }
  if (edges[count] > before || count == 0) *out++ = edges[count] - before;
  return out;
}

// Returns a block of run lengths, and writes their `rows + 1` offsets. None for an invalid tile.
nb::object find_masks(Context& context, const MaskParams& params, uintptr_t offsets_address) {
  int64_t* offsets = at<int64_t>(offsets_address);
  Block block;
  const bool valid = run_in(context, [&](Context&) {
    const MaskEdges masks = [&] {
      if constexpr (kWithCuda) {
        if (context.on_gpu()) return cuda::mask_edges(params, context);
      }
      return DETPOST_DISPATCH(mask_edges)(params, context);
    }();
    size_t most = 0;
    for (const auto& mask : masks.rows) most += mask.count;
    block = Block(most * sizeof(uint32_t));
    uint32_t* runs = reinterpret_cast<uint32_t*>(block.memory.get());
    offsets[0] = 0;
    for (size_t row = 0; row < masks.rows.size(); ++row)
      offsets[row + 1] = write_runs(masks.rows[row], runs + offsets[row]) - runs;
    return !masks.rows.empty();
  });
  return valid ? nb::cast(std::move(block)) : nb::none();
}

}  // namespace

void bind_masks(nb::module_& module) {
  nb::class_<MaskParams>(module, "MaskParams")
      .def("__init__",
           [](MaskParams* self, const View& maps, int64_t line, int32_t height, int32_t width,
              int64_t sources, int64_t classes, int32_t prototypes, bool activated, bool bordered,
              float threshold, int64_t rows, const std::array<View, 4>& tables,
              const std::array<uintptr_t, 3>& columns) {
             new (self) MaskParams{maps,
                                   line,
                                   height,
                                   width,
                                   sources,
                                   classes,
                                   prototypes,
                                   activated,
                                   bordered,
                                   threshold,
                                   rows,
                                   tables[0],
                                   tables[1],
                                   tables[2],
                                   tables[3],
                                   at<int64_t>(columns[0]),
                                   at<int64_t>(columns[1]),
                                   at<int64_t>(columns[2])};
           });
  module.def("find_masks", &find_masks);
  module.def("suppress_by",
             [](Context& context, const cpu::Overlap& overlap, uintptr_t rows, uintptr_t starts,
                int64_t groups, double threshold, bool inclusive, uintptr_t kept) {
               run_in(context, [&](Context&) {
                 cpu::suppress_by(overlap, at<int64_t>(rows), at<int64_t>(starts), groups,
                                  threshold, inclusive, at<bool>(kept), context.threads);
               });
             });
}

}  // namespace detpost
