// Bindings only forward. Arrays arrive as addresses, which detpost.backend keeps alive and checks.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "common/context.h"
#include "cuda/runtime.h"

namespace detpost {

namespace nb = nanobind;

template <class T>
T* at(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

// Any object with the buffer protocol.
struct Exported : Py_buffer {
  explicit Exported(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), this, PyBUF_STRIDES) != 0) throw nb::python_error();
  }
  Exported(const Exported&) = delete;
  ~Exported() { PyBuffer_Release(this); }
};

inline uintptr_t address_of(nb::handle array) { return uintptr_t(Exported(array).buf); }

// Host memory that NumPy can view.
struct Block {
  std::shared_ptr<char> memory;
  size_t size = 0;

  Block() = default;
  explicit Block(size_t bytes)
      : memory(new char[bytes], std::default_delete<char[]>()), size(bytes) {}
};

// While it lives, other Python threads run and the context's GPU is current.
class Running {
 public:
  explicit Running(const Context& context) : device_(context.device), previous_(context.device) {
    if constexpr (kWithCuda) {
      if (context.on_gpu()) previous_ = cuda::use_device(device_);
    }
  }
  ~Running() {
    if constexpr (kWithCuda) {
      if (previous_ != device_) cuda::restore_device(previous_);
    }
  }

 private:
  nb::gil_scoped_release released_;
  int device_, previous_;
};

// Returns `work(context)`, with the whole workspace. Call it through `Call.run`, which repeats it
// if that was too small.
template <class Work>
auto run_in(Context& context, Work work) {
  const Running running(context);
  context.used = 0;
  try {
    if constexpr (std::is_void_v<decltype(work(context))>) {
      work(context);
      context.check_workspace();
    } else {
      auto result = work(context);
      context.check_workspace();
      return result;
    }
  } catch (...) {
    if constexpr (kWithCuda) cuda::abandon(context);
    throw;
  }
}

// Work whose rows are still to be written. On a GPU, the caller allocates them while it runs.
struct Started {
  using Addresses = std::array<uintptr_t, 8>;  // of the result's fields; 0 for one it lacks

  Context context;
  int64_t room = 0;  // rows to allocate, or kRefused
  std::function<int64_t(Context&, const Addresses&)> write;

  explicit Started(const Context& given) : context(given) {}

  // Returns the number of rows, or kRefused.
  int64_t finish(const Addresses& addresses) {
    const auto last = std::exchange(write, nullptr);
    return run_in(context, [&](Context&) { return last(context, addresses); });
  }

  ~Started() {
    if constexpr (kWithCuda) {
      if (write) cuda::abandon(context);
    }
  }
};

}  // namespace detpost
