// A counter in memory that several processes map. One of them raises it, and the others wait.
#pragma once

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <thread>

#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace pgl {

// It starts as zero bytes, and may wrap around.
class SharedCounter {
 public:
  void raise_to(uint32_t value) {
    value_ = value;
    if (sleepers_ != 0) wake_all();
  }

  // Whether it has reached `wanted`. False comes within some tens of milliseconds.
  //
  // It spins briefly and then sleeps. To yield instead would hand any other program on a busy host
  // a whole time slice at each wait, while a sleeper gets its core back when it is woken.
  bool await(uint32_t wanted) {
    const auto spin_until = std::chrono::steady_clock::now() + kSpin;
    do {
      if (has_reached(value_, wanted)) return true;
    } while (std::chrono::steady_clock::now() < spin_until);
    ++sleepers_;  // before the last look, so that `raise_to` either sees it or has been seen
    if (const uint32_t seen = value_; !has_reached(seen, wanted)) sleep_while(seen);
    --sleepers_;
    return has_reached(value_, wanted);
  }

 private:
  static constexpr std::chrono::microseconds kSpin{50};
  static_assert(std::atomic<uint32_t>::is_always_lock_free, "a lock would not cross processes");

  static bool has_reached(uint32_t value, uint32_t wanted) {
    return static_cast<int32_t>(value - wanted) >= 0;
  }

#ifdef __linux__
  void wake_all() { syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }
  void sleep_while(uint32_t seen) {
    const timespec longest{0, 50'000'000};
    syscall(SYS_futex, &value_, FUTEX_WAIT, seen, &longest, nullptr, 0);
  }
#else  // only Linux's ranks share memory, so this need not be fast
  void wake_all() {}
  void sleep_while(uint32_t) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }
#endif

  std::atomic<uint32_t> value_, sleepers_;
};

}  // namespace pgl
