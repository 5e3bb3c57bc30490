// Running a plan: its inputs get their addresses, and its outputs their memory.
#include <nanobind/stl/array.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "common/detect/carry.h"
#include "cpu/kernels.h"

namespace detpost {
namespace {

// A plan's address is (input + 1) << 48, plus 2^47, plus an offset in that input. See
// detpost/backend/engine.py.
template <class T>
void resolve(T*& pointer, const std::vector<uintptr_t>& inputs) {
  const uintptr_t address = uintptr_t(pointer), offset = address % (1ull << 48) - (1ull << 47);
  if (address >> 48) pointer = at<T>(inputs.at((address >> 48) - 1) + offset);
}

PlanSpec bound(const PlanSpec& plan, const std::vector<uintptr_t>& inputs) {
  PlanSpec spec = plan;
  spec.for_each_input([&](auto*& pointer) { resolve(pointer, inputs); });
  return spec;
}

std::vector<Carried> bound(std::vector<Carried> ranges, const std::vector<uintptr_t>& inputs) {
  for (Carried& range : ranges) {
    for (View& view : range.levels) resolve(view.data, inputs);
  }
  return ranges;
}

// Fills `out.carried`, once the other fields are written. Returns `rows`.
int64_t carry(const PlanSpec& plan, const std::vector<Carried>& ranges, const Output& out,
              int64_t rows, Context& context) {
  for (size_t i = 0; i < ranges.size() && rows > 0; ++i) {
    if (!context.on_gpu()) {
      for (int64_t row = 0; row < rows; ++row) carry_row(plan, ranges[i], out, row, 0, 1);
    } else if constexpr (kWithCuda) {
      cuda::carry(plan, ranges[i], out, rows, context);
    }
  }
  return rows;
}

// The fields of a result, one after another in one block: the order is that of Output.
struct Packing {
  static constexpr int kFields = 8;
  std::array<size_t, kFields + 1> starts = {};

  Packing(const PlanSpec& plan, bool indices_only, size_t carried, int64_t rows) {
    const int columns =
        with_geometry(plan.head.spec, [](auto geometry) { return decltype(geometry)::kColumns; });
    const size_t whole = indices_only ? 0 : rows, images = plan.head.images;
    const size_t sizes[kFields] = {whole * columns * (plan.head.spec.wide ? 8 : 4),
                                   whole * 4,
                                   whole * 8,
                                   plan.padded ? 0 : whole * 8,
                                   size_t(rows) * 8,
                                   plan.padded ? images * 8 : 0,
                                   plan.steps.rescale && !plan.padded ? images * 8 : 0,
                                   whole * carried * 4};
    for (int i = 0; i < kFields; ++i) starts[i + 1] = starts[i] + (sizes[i] + 15) / 16 * 16;
  }

  Output in(char* block) const {
    std::array<uintptr_t, kFields> addresses = {};
    for (int i = 0; i < kFields; ++i) {
      if (starts[i + 1] > starts[i]) addresses[i] = uintptr_t(block + starts[i]);
    }
    return at_addresses(addresses);
  }

  static Output at_addresses(const std::array<uintptr_t, kFields>& to) {
    return {at<void>(to[0]),    at<float>(to[1]),   at<int64_t>(to[2]), at<int64_t>(to[3]),
            at<int64_t>(to[4]), at<int64_t>(to[5]), at<float>(to[6]),   at<float>(to[7])};
  }
};

struct Plan {
  PlanSpec spec;
  std::vector<size_t> sizes;  // of the inputs in bytes; 0 for one that needs no upload
  bool indices_only;
  std::vector<Carried> ranges;
  int32_t carried = 0;  // floats of a row, over all ranges

  // For inputs and a result in host memory. Returns the number of rows or kRefused, a block, and
  // where each field starts in it.
  nb::tuple run(Context& context, const nb::typed<nb::list, nb::object>& arrays) const {
    std::vector<uintptr_t> inputs;
    inputs.reserve(arrays.size());
    for (nb::handle array : arrays)
      inputs.push_back(PyLong_Check(array.ptr()) ? nb::cast<uintptr_t>(array) : address_of(array));
    Block block;
    Packing packing(spec, indices_only, carried, 0);
    const auto allocate = [&](int64_t rows) {
      packing = Packing(spec, indices_only, carried, rows);
      block = Block(packing.starts.back());
      return packing.in(block.memory.get());
    };
    const int64_t rows = run_in(context, [&](Context&) {
      if constexpr (kWithCuda) {
        if (context.on_gpu()) return upload_and_run(context, inputs, allocate);
      }
      const PlanSpec job = bound(spec, inputs);
      const int64_t count = DETPOST_DISPATCH(detect)(job, context, allocate);
      return carry(job, bound(ranges, inputs), packing.in(block.memory.get()), count, context);
    });
    return nb::make_tuple(rows, std::move(block), packing.starts);
  }

  template <class Allocate>
  int64_t upload_and_run(Context& context, std::vector<uintptr_t> inputs, Allocate allocate) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (sizes.at(i))
        inputs[i] = uintptr_t(cuda::on_device(context, at<void>(inputs[i]), sizes[i]));
    }
    const PlanSpec job = bound(spec, inputs);
    const cuda::Launched launched = cuda::detect(job, context);
    const Packing room(spec, indices_only, carried, launched.room);
    char* written = context.take<char>(room.starts.back());
    const int64_t rows = launched.finish(job, context, room.in(written));
    carry(job, bound(ranges, inputs), room.in(written), rows, context);
    context.check_workspace();
    if (rows == kRefused) return cuda::wait(context), rows;
    const Block copy(room.starts.back());
    cuda::download(context, copy.memory.get(), written, copy.size);
    const Output out = allocate(rows);
    const Packing exact(spec, indices_only, carried, rows);
    void* fields[] = {out.boxes,        out.scores, out.labels,      out.image_index,
                      out.source_index, out.counts, out.image_shape, out.carried};
    for (int i = 0; i < Packing::kFields; ++i) {
      const size_t bytes = exact.starts[i + 1] - exact.starts[i];
      if (bytes) memcpy(fields[i], copy.memory.get() + room.starts[i], bytes);
    }
    return rows;
  }

  // For inputs on the GPU.
  std::unique_ptr<Started> start(const Context& context,
                                 const std::vector<uintptr_t>& inputs) const {
    auto started = std::make_unique<Started>(context);
    if constexpr (kWithCuda) {
      const PlanSpec job = bound(spec, inputs);
      auto [room, finish] =
          run_in(started->context, [&](Context& own) { return cuda::detect(job, own); });
      started->room = room;
      started->write = [job, last = std::move(finish), own_ranges = bound(ranges, inputs)](
                           Context& own, const Started::Addresses& addresses) {
        const Output out = Packing::at_addresses(addresses);
        return carry(job, own_ranges, out, last(job, own, out), own);
      };
    }
    return started;
  }
};

}  // namespace

void bind_plan(nb::module_& module) {
  module.attr("REFUSED") = kRefused;
  nb::class_<Started>(module, "Started")
      .def_ro("room", &Started::room)
      .def("finish", &Started::finish);
  nb::class_<Plan>(module, "Plan")
      .def("__init__",
           [](Plan* self, const PlanSpec& spec, std::vector<size_t> sizes, bool padded,
              bool indices_only, std::vector<Carried> ranges) {
             new (self) Plan{spec, std::move(sizes), indices_only, std::move(ranges)};
             self->spec.padded = padded;
             for (Carried& range : self->ranges) {
               range.first = self->carried;
               self->carried += range.count * (range.point_channels ? 3 : 1);
             }
             for (Carried& range : self->ranges) range.row_size = self->carried;
           })
      .def("run", &Plan::run)
      .def("start", &Plan::start);
}

}  // namespace detpost
