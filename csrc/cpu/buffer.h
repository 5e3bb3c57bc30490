// A growing array of plain data that does not initialise its elements.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

namespace detpost::cpu {

template <class T>
class Buffer {
 public:
  T* data() const { return elements_.get(); }
  size_t size() const { return size_; }
  T& operator[](size_t i) const { return elements_[i]; }

  // Room for `count` more elements, which `grow` then makes part of the array.
  T* room(size_t count) {
    if (size_ + count > capacity_) reallocate(std::max(size_ + count, 2 * capacity_));
    return data() + size_;
  }
  void grow(size_t count) { size_ += count; }
  void append(const T& element) {
    *room(1) = element;
    ++size_;
  }
  void clear() { size_ = 0; }

 private:
  struct Free {
    void operator()(T* elements) const { std::free(elements); }
  };

  __attribute__((noinline)) void reallocate(size_t capacity) {
    // Large buffers are read at random, and huge pages spare most of the address translation.
    constexpr size_t kHugePage = 2 << 20, kCacheLine = 64;
    const size_t alignment = capacity * sizeof(T) >= kHugePage ? kHugePage : kCacheLine;
    const size_t bytes = (capacity * sizeof(T) + alignment - 1) / alignment * alignment;
    std::unique_ptr<T[], Free> larger(static_cast<T*>(std::aligned_alloc(alignment, bytes)));
    if (!larger) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(larger.get(), bytes, MADV_HUGEPAGE);
#endif
    std::copy_n(data(), size_, larger.get());
    elements_ = std::move(larger);
    capacity_ = bytes / sizeof(T);
  }

  std::unique_ptr<T[], Free> elements_;
  size_t size_ = 0, capacity_ = 0;
};

}  // namespace detpost::cpu
