// Where a call runs: the device, the stream and the workspace, all owned by the caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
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

struct Context {
  int device = -1;  // a CUDA device, or -1 for the CPU
  void* stream = nullptr;
  int threads = 1;

  // GPU workspace: the unused part of a block, and how to get a further block of some bytes.
  uintptr_t next = 0, end = 0;
  std::function<uintptr_t(size_t)> grow;

  bool on_gpu() const { return device >= 0; }

  // Uninitialised GPU memory for this call's work on `stream`.
  template <class T>
  T* take(int64_t count) {
    constexpr size_t kAlignment = 256;
    const size_t bytes = (size_t(count) * sizeof(T) / kAlignment + 1) * kAlignment;
    if (bytes > end - next) {
      constexpr size_t kForLaterRequests = 1 << 20;
      next = grow(bytes + kForLaterRequests);
      end = next + bytes + kForLaterRequests;
    }
    next += bytes;
    return reinterpret_cast<T*>(next - bytes);
  }
};

}  // namespace detpost
