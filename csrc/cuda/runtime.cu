#include <chrono>
#include <map>
#include <mutex>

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
    case cudaErrorNoKernelImageForDevice:
      throw DeviceError("this build has no code for this GPU; reinstall detpost on this machine");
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

static __global__ void nothing() {}

void start() {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, nothing));
}

uintptr_t allocate(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return reinterpret_cast<uintptr_t>(memory);
}

void release(uintptr_t address) noexcept { cudaFree(reinterpret_cast<void*>(address)); }

namespace {

struct Mirror {
  size_t bytes;
  int device;
  char* twin;
};

// Never destroyed: a thread may outlive the process's destructors.
struct Pinned {
  std::mutex mutex;
  std::map<const char*, Mirror, std::greater<>> mirrors;
  std::vector<int64_t*> idle_counters;
  std::vector<void*> idle_blocks;
}& pinned = *new Pinned;

void* allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped));
  return memory;
}

}  // namespace

std::shared_ptr<char> allocate_mirrored(int device, size_t bytes) {
  const std::shared_ptr<char> twin(reinterpret_cast<char*>(allocate(bytes)), cudaFree);
  std::shared_ptr<char> block(static_cast<char*>(allocate_pinned(bytes)), [twin](char* memory) {
    {
      const std::lock_guard lock(pinned.mutex);
      pinned.mirrors.erase(memory);
    }
    cudaFreeHost(memory);
  });
  const std::lock_guard lock(pinned.mutex);
  pinned.mirrors[block.get()] = {bytes, device, twin.get()};
  return block;
}

void* mirror_of(int device, const void* on_host) {
  const std::lock_guard lock(pinned.mutex);
  const auto entry = pinned.mirrors.lower_bound(static_cast<const char*>(on_host));
  if (entry == pinned.mirrors.end()) return nullptr;
  const size_t offset = static_cast<const char*>(on_host) - entry->first;
  const Mirror& mirror = entry->second;
  return offset < mirror.bytes && mirror.device == device ? mirror.twin + offset : nullptr;
}

const void* on_device(Context& context, const void* on_host, size_t bytes) {
  if (const void* mirror = mirror_of(context.device, on_host)) return mirror;
  void* copy = context.take<char>(bytes);
  upload(context, copy, on_host, bytes);
  return copy;
}

void upload(const Context& context, void* to_device, const void* from_host, size_t bytes) {
  if (context.outgrown()) return;
  check(cudaMemcpyAsync(to_device, from_host, bytes, cudaMemcpyHostToDevice, stream_of(context)));
}

void download(const Context& context, void* to_host, const void* from_device, size_t bytes) {
  context.check_workspace();
  check(cudaMemcpyAsync(to_host, from_device, bytes, cudaMemcpyDeviceToHost, stream_of(context)));
  wait(context);
}

std::shared_ptr<void> downloaded(const Context& context, const void* from_device, size_t bytes) {
  constexpr size_t kBlockBytes = 1 << 20;
  std::shared_ptr<void> copy;
  if (bytes > kBlockBytes) {
    copy.reset(new char[bytes], std::default_delete<char[]>());
  } else {
    std::unique_lock lock(pinned.mutex);
    if (pinned.idle_blocks.empty()) pinned.idle_blocks.push_back(allocate_pinned(kBlockBytes));
    void* const block = pinned.idle_blocks.back();
    pinned.idle_blocks.pop_back();
    lock.unlock();
    copy.reset(block, [](void* returned) {
      const std::lock_guard lock(pinned.mutex);
      pinned.idle_blocks.push_back(returned);
    });
  }
  download(context, copy.get(), from_device, bytes);
  return copy;
}

void fill(const Context& context, void* on_device, int byte, size_t bytes) {
  if (!context.outgrown()) check(cudaMemsetAsync(on_device, byte, bytes, stream_of(context)));
}

void wait(const Context& context) { check(cudaStreamSynchronize(stream_of(context))); }

int64_t* host_counters(Context& context) {
  if (context.host_counters) return context.host_counters.get();
  constexpr int kAtOnce = 64;  // a page, since pinning one takes a millisecond
  std::unique_lock lock(pinned.mutex);
  if (pinned.idle_counters.empty()) {
    auto* page = static_cast<int64_t*>(allocate_pinned(kAtOnce * kHostCounters * sizeof(int64_t)));
    for (int i = 0; i < kAtOnce; ++i) pinned.idle_counters.push_back(page + i * kHostCounters);
  }
  int64_t* words = pinned.idle_counters.back();
  pinned.idle_counters.pop_back();
  lock.unlock();
  context.host_counters.reset(words, [](int64_t* returned) {
    const std::lock_guard lock(pinned.mutex);
    pinned.idle_counters.push_back(returned);
  });
  return words;
}

void abandon(const Context& context) noexcept {
  if (context.host_counters) cudaStreamSynchronize(stream_of(context));
}

int64_t await_count(const Context& context, int word) {
  constexpr auto kPatience = std::chrono::microseconds(200);
  context.check_workspace();
  const int64_t* counters = context.host_counters.get() + word;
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
