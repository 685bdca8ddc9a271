// An array that grows by realloc, which moves a large block's pages without copying them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace pgl {

template <class T>
class Growing {
 public:
  Growing() { reserve(16); }
  Growing(Growing&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        room_(std::exchange(other.room_, 0)) {}
  ~Growing() { std::free(data_); }

  void push(T value) { *extend(1) = value; }

  // Adds `count` unset items, and returns the first.
  T* extend(int64_t count) {
    if (size_ + count > room_) reserve(std::max(size_ + count, room_ + room_ / 2));
    size_ += count;
    return data_ + size_ - count;
  }

  T* data() const { return data_; }
  int64_t size() const { return size_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  void reserve(int64_t room) {
    void* moved = std::realloc(data_, room * sizeof(T));
    if (!moved) throw std::bad_alloc();
    data_ = static_cast<T*>(moved);
    room_ = room;
  }

  T* data_ = nullptr;
  int64_t size_ = 0, room_ = 0;
};

}  // namespace pgl
