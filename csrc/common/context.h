// Where a call runs: the device, the stream and the workspace, all owned by the caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>

namespace detpost {

#ifdef DETPOST_WITH_CUDA
constexpr bool kWithCuda = true;
#else
constexpr bool kWithCuda = false;
#endif

// Each becomes the Python exception of the same name.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct DeviceMemoryError : DeviceError {
  using DeviceError::DeviceError;
};

// The call can be repeated with a workspace of at least this size.
struct WorkspaceTooSmall {
  size_t bytes;
};

// What a call returns in place of its number of rows, for values that it cannot use.
constexpr int64_t kRefused = -2;

struct Context {
  int device = -1;  // a CUDA device, or -1 for the CPU
  void* stream = nullptr;
  int threads = 1;

  uintptr_t workspace = 0;  // GPU memory
  size_t size = 0, used = 0;
  std::shared_ptr<int64_t> host_counters = nullptr;  // see cuda/runtime.h

  bool on_gpu() const { return device >= 0; }

  // Uninitialised GPU memory for this call's work on `stream`.
  template <class T>
  T* take(int64_t count) {
    constexpr size_t kAlignment = 256;
    const size_t start = used;
    used += (size_t(count) * sizeof(T) / kAlignment + 1) * kAlignment;
    return reinterpret_cast<T*>(workspace + start);
  }

  // A call that has outgrown its workspace launches nothing more. It goes on only to learn how much
  // it needs, until it ends or would wait for the GPU.
  bool outgrown() const { return used > size; }

  void check_workspace() const {
    if (outgrown()) throw WorkspaceTooSmall{used};
  }
};

}  // namespace detpost
