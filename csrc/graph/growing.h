// An array that grows by realloc, which moves a large block's pages without copying them.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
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

  void swap(Growing& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(room_, other.room_);
  }

  void push(T value) { *extend(1) = value; }

  // Adds `count` unset items, and returns the first.
  T* extend(int64_t count) {
    if (size_ + count > room_) reserve(std::max(size_ + count, room_ + room_ / 2));
    size_ += count;
    return data_ + size_ - count;
  }

  // Keeps the first `count` items, and all its room.
  void truncate(int64_t count) { size_ = count; }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  int64_t size() const { return size_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr size_t kLargeBytes = 4 << 20;

  void reserve(int64_t room) {
    const size_t bytes = room * sizeof(T);
    void* moved = std::realloc(data_, bytes);
    if (!moved) throw std::bad_alloc();
    data_ = static_cast<T*>(moved);
    room_ = room;
#ifdef MADV_HUGEPAGE
    if (bytes >= kLargeBytes) {  // huge pages take fewer faults, and make random reads cheaper
      const size_t lead = reinterpret_cast<uintptr_t>(moved) % getpagesize();
      madvise(static_cast<char*>(moved) - lead, lead + bytes, MADV_HUGEPAGE);
    }
#endif
  }

  T* data_ = nullptr;
  int64_t size_ = 0, room_ = 0;
};

// Values that are taken away again and again. Once the taker has let go of them, their memory
// holds the next ones, since fresh pages cost more than filling them does.
template <class T>
class Outbox {
 public:
  T* extend(int64_t count) { return open().extend(count); }

  // The values that were added since the last call.
  std::shared_ptr<Growing<T>> take() {
    open();
    taken_ = true;
    return values_;
  }

 private:
  Growing<T>& open() {
    if (std::exchange(taken_, false)) {
      if (values_.use_count() > 1) values_ = std::make_shared<Growing<T>>();
      values_->truncate(0);
    }
    return *values_;
  }

  std::shared_ptr<Growing<T>> values_ = std::make_shared<Growing<T>>();
  bool taken_ = false;
};

}  // namespace pgl
