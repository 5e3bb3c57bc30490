// The CUDA runtime, as far as plain C++ needs it. Every failure is a DeviceError.
#pragma once

#include <string>
#include <vector>

#include "common/context.h"

namespace detpost::cuda {

std::vector<std::string> device_names();

// Makes a device current, and returns the one that was.
int use_device(int device);
void restore_device(int device) noexcept;

// Creates the current device's context. Throws if the build has no code for that GPU.
void start();

uintptr_t allocate(size_t bytes);
void release(uintptr_t address) noexcept;

// Pinned host memory with a twin on the current device, which its owner keeps up to date.
std::shared_ptr<char> allocate_mirrored(int device, size_t bytes);
// The place in such a twin, or null.
void* mirror_of(int device, const void* on_host);
// Host memory as kernels can read it: its mirror, or else a copy in the workspace.
const void* on_device(Context& context, const void* on_host, size_t bytes);

// These run on the context's stream.
void upload(const Context& context, void* to_device, const void* from_host, size_t bytes);
void download(const Context& context, void* to_host, const void* from_device, size_t bytes);
// The same into memory of its own. That is pinned if it is small, which spares the driver a copy.
std::shared_ptr<void> downloaded(const Context& context, const void* from_device, size_t bytes);
void fill(const Context& context, void* on_device, int byte, size_t bytes);
inline void clear(const Context& context, void* on_device, size_t bytes) {
  fill(context, on_device, 0, bytes);
}
void wait(const Context& context);

// A few words of host memory, the context's own, in which kernels leave counts for it.
constexpr int kHostCounters = 8;
int64_t* host_counters(Context& context);

// After a failure: keeps the counts that kernels may still leave from reaching a later call.
void abandon(const Context& context) noexcept;

// Waits until a kernel on the context's stream replaces kNotCounted in a word of the host counters.
// That is some microseconds sooner than the end of the kernel can be seen.
constexpr int64_t kNotCounted = -1;
int64_t await_count(const Context& context, int word);

int multiprocessors(const Context& context);

}  // namespace detpost::cuda
