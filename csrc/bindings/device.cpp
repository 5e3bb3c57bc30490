// Devices, their memory, and views of arrays.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "common/view.h"
#include "cpu/target.h"

namespace detpost {
namespace {

nb::tuple locate(nb::handle array, int dtype) {
  const Exported buffer(array);
  nb::list strides;
  for (int i = 0; i < buffer.ndim; ++i) strides.append(buffer.strides[i] / buffer.itemsize);
  return nb::make_tuple(reinterpret_cast<uintptr_t>(buffer.buf), dtype, nb::tuple(strides));
}

// A DLPack tensor, which its library may free once this is gone.
struct Imported {
  nb::ndarray<nb::ro> array;

  nb::tuple describe() const {
    using Axes = std::vector<int64_t>;
    return nb::make_tuple(uintptr_t(array.data()), int(array.dtype().code), int(array.dtype().bits),
                          Axes(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                          Axes(array.stride_ptr(), array.stride_ptr() + array.ndim()));
  }
};

// The table that an array type offers as __dlpack_c_exchange_api__, in version 1 of DLPack.
struct Exchange {
  uint32_t major, minor;
  void *earlier_version, *allocate, *take_over, *hand_over;
  int (*look_at)(void* array, nb::dlpack::dltensor* out);
};

// The array's device, type, shape and strides as bytes, or None if its library will not say.
std::optional<nb::bytes> layout_key(nb::handle table, nb::handle array) {
  const auto* exchange = static_cast<const Exchange*>(nb::cast<nb::capsule>(table).data());
  nb::dlpack::dltensor tensor;
  if (exchange->major != 1 || !exchange->look_at || exchange->look_at(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  std::string key;
  const auto append = [&](const auto* values, size_t count) {
    if (values) key.append(reinterpret_cast<const char*>(values), count * sizeof(*values));
  };
  key.reserve(sizeof(tensor) + 16 * tensor.ndim);
  append(&tensor.device, 1), append(&tensor.dtype, 1), append(&tensor.ndim, 1);
  append(tensor.shape, tensor.ndim), append(tensor.strides, tensor.ndim);
  return nb::bytes(key.data(), key.size());
}

int export_block(PyObject* self, Py_buffer* view, int flags) {
  const Block& block = *nb::inst_ptr<Block>(self);
  return PyBuffer_FillInfo(view, self, block.memory.get(), Py_ssize_t(block.size), false, flags);
}

// Allocating and freeing may wait for the whole GPU, so other threads must be able to go on.
void bind_gpu(nb::module_& module) {
  if constexpr (kWithCuda) {
    static constexpr auto allocate = [](int device, size_t bytes) {
      const Running running(Context{device});
      return cuda::allocate(bytes);
    };
    static constexpr auto release = [](void* memory) noexcept {
      nb::gil_scoped_release released;
      cuda::release(uintptr_t(memory));
    };
    module.def("gpu_names", &cuda::device_names, nb::call_guard<nb::gil_scoped_release>());
    module.def("start_gpu", [](int device) {
      const Running running(Context{device});
      cuda::start();
    });
    module.def("allocate", [](int device, size_t bytes) {
      const uintptr_t address = allocate(device, bytes);
      return nb::make_tuple(nb::capsule(at<void>(address), release), address);
    });
    module.def("upload", [](Context& context, uintptr_t to, uintptr_t from, size_t bytes) {
      run_in(context,
             [&](Context&) { cuda::upload(context, at<void>(to), at<void>(from), bytes); });
    });
    module.def("download", [](Context& context, uintptr_t to, uintptr_t from, size_t bytes) {
      run_in(context,
             [&](Context&) { cuda::download(context, at<void>(to), at<void>(from), bytes); });
    });
    module.def("mirrored_block", [](int device, size_t bytes) {
      const Running running(Context{device});
      Block block;
      block.memory = cuda::allocate_mirrored(device, bytes), block.size = bytes;
      return block;
    });
    module.def("mirror_of", [](int device, uintptr_t address) {
      return uintptr_t(cuda::mirror_of(device, at<void>(address)));
    });
    module.def("wait", [](Context& context) { run_in(context, cuda::wait); });
  }
}

}  // namespace

void bind_device(nb::module_& module) {
  module.attr("WITH_CUDA") = kWithCuda;
  module.def("simd_levels", &cpu::simd_levels);
  module.def("simd_level", &cpu::simd_level);
  module.def("set_simd_level", &cpu::set_simd_level);
  module.def("address_of", &address_of);
  module.def("locate", &locate);

  nb::class_<Context>(module, "Context")
      .def("__init__",
           [](Context* self, int device, uintptr_t stream, uintptr_t workspace, size_t bytes) {
             new (self) Context{device, at<void>(stream), 1, workspace, bytes};
           })
      .def("__init__", [](Context* self, int threads) { (new (self) Context)->threads = threads; });

  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(export_block)}, {}};
  nb::class_<Block>(module, "Block", nb::type_slots(slots)).def(nb::init<size_t>());

  module.def("layout_key", &layout_key);
  nb::class_<Imported>(module, "Imported")
      .def("__init__",
           [](Imported* self, nb::handle capsule) {
             new (self) Imported{nb::cast<nb::ndarray<nb::ro>>(capsule)};
           })
      .def("describe", &Imported::describe);

  nb::class_<View>(module, "View")
      .def("__init__",
           [](View* self, uintptr_t address, int dtype, int64_t image, int64_t cell, int64_t anchor,
              int64_t column) {
             new (self) View{at<void>(address), Dtype(dtype), image, cell, anchor, column};
           })
      .def("moved", &View::moved)
      .def("quantised", [](View view, float scale, float zero_point) {
        view.scale = scale, view.zero_point = zero_point;
        return view;
      });

  bind_gpu(module);
}

}  // namespace detpost
