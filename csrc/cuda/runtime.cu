#include <chrono>
#include <memory>

#include "cuda/launch.cuh"

namespace detpost::cuda {

static cudaStream_t stream_of(const Context& context) {
  return static_cast<cudaStream_t>(context.stream);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  switch (status) {
    case cudaErrorMemoryAllocation:
      throw DeviceMemoryError("the GPU is out of memory");
    case cudaErrorInsufficientDriver:
      throw DeviceError("there is no NVIDIA driver, or it is too old for CUDA " +
                        std::to_string(CUDART_VERSION / 1000));
    case cudaErrorInitializationError:
      throw DeviceError(
          "CUDA did not start. If this process was forked from one that had used the GPU, "
          "start it with 'spawn' instead");
    default:
      throw DeviceError(std::string("CUDA: ") + cudaGetErrorString(status));
  }
}

std::vector<std::string> device_names() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  std::vector<std::string> names;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties;
    check(cudaGetDeviceProperties(&properties, device));
    names.push_back(properties.name);
  }
  return names;
}

int use_device(int device) {
  int current = 0;
  check(cudaGetDevice(&current));
  if (current != device) check(cudaSetDevice(device));
  return current;
}

void restore_device(int device) noexcept { cudaSetDevice(device); }

uintptr_t allocate(int device, size_t bytes) {
  const int previous = use_device(device);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (previous != device) restore_device(previous);
  check(status);
  return reinterpret_cast<uintptr_t>(memory);
}

void release(uintptr_t address) noexcept { cudaFree(reinterpret_cast<void*>(address)); }

void upload(const Context& context, void* to_device, const void* from_host, size_t bytes) {
  check(cudaMemcpyAsync(to_device, from_host, bytes, cudaMemcpyHostToDevice, stream_of(context)));
}

void download(const Context& context, void* to_host, const void* from_device, size_t bytes) {
  check(cudaMemcpyAsync(to_host, from_device, bytes, cudaMemcpyDeviceToHost, stream_of(context)));
  wait(context);
}

void fill(const Context& context, void* on_device, int byte, size_t bytes) {
  check(cudaMemsetAsync(on_device, byte, bytes, stream_of(context)));
}

void wait(const Context& context) { check(cudaStreamSynchronize(stream_of(context))); }

int64_t* host_counter() {
  thread_local std::unique_ptr<void, cudaError_t (*)(void*)> words(nullptr, cudaFreeHost);
  if (!words) {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, kHostCounters * sizeof(int64_t),
                        cudaHostAllocPortable | cudaHostAllocMapped));
    words.reset(memory);
  }
  return static_cast<int64_t*>(words.get());
}

int64_t await_count(const Context& context, int word) {
  constexpr auto kPatience = std::chrono::microseconds(200);
  const int64_t* counters = host_counter() + word;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (__atomic_load_n(counters, __ATOMIC_ACQUIRE) == kNotCounted) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    wait(context);  // which also reports a kernel that failed
    break;
  }
  return *counters;
}

int multiprocessors(const Context& context) {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, context.device));
  return count;
}

}  // namespace detpost::cuda
