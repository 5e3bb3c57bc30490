// Bindings only forward. Arrays arrive as addresses, which detpost.backend keeps alive and checks.
#pragma once

#include <nanobind/nanobind.h>

#include "common/context.h"
#include "cuda/runtime.h"

namespace detpost {

namespace nb = nanobind;

template <class T>
T* at(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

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

}  // namespace detpost
