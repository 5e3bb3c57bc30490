// A growing array that does not initialise its elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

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
  __attribute__((noinline)) void reallocate(size_t capacity) {
    std::unique_ptr<T[]> larger(new T[capacity]);
    std::copy_n(data(), size_, larger.get());
    elements_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<T[]> elements_;
  size_t size_ = 0, capacity_ = 0;
};

}  // namespace detpost::cpu
