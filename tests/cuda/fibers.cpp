// Runs a kernel's blocks on the CPU. Each CUDA thread is a fiber with a stack of its own.
//
// A warp runs until all of its lanes wait at a barrier or have ended, and only then does the next
// warp start. That is the most uneven schedule that CUDA allows, so a missing barrier gives wrong
// values in one order of the warps or in its reverse.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

struct Index {
  unsigned x;
};

extern "C" {
__thread Index threadIdx, blockIdx, blockDim, gridDim;
__thread void* emulated_shared_memory;

[[noreturn]] void emulated_fault(const char* what) {
  std::fprintf(stderr, "emulated CUDA, block %u: %s\n", blockIdx.x, what);
  std::abort();
}

// Saves the registers that a call must keep, and goes on where `to` last did the same. swapcontext
// would make a system call each time, and a job switches some hundred million times.
void switch_stack(void** from, void* to);
asm(R"(
  .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");
}

namespace {

constexpr int kWarp = 32, kMostThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;
enum Order { kForward, kBackward, kShuffled };
enum State { kAtBarrier, kAtShuffle, kEnded };

struct Launch {
  void (*call)(void**);
  void** arguments;
  int blocks, threads, shared_bytes, order;
};

struct Fiber {
  std::unique_ptr<char[]> stack;
  void* top = nullptr;
  State state = kEnded;
  int shuffles = 0;
};

class Multiprocessor;
__thread Multiprocessor* current;

class Multiprocessor {
 public:
  void run_block(const Launch& launch, int block) {
    current = this, launch_ = &launch;
    blockIdx.x = block, blockDim.x = launch.threads, gridDim.x = launch.blocks;
    // An allocation of the exact size, for AddressSanitizer, and NaN until it is written.
    if (posix_memalign(&emulated_shared_memory, 16, launch.shared_bytes)) emulated_fault("memory");
    std::memset(emulated_shared_memory, 0xff, launch.shared_bytes);
    const std::vector<int> warps = ordered(launch.threads / kWarp, launch.order);
    lanes_ = ordered(kWarp, launch.order);
    for (int thread = 0; thread < launch.threads; ++thread) fibers_[thread].shuffles = 0;
    do {
      for (const int warp : warps) run_warp(warp * kWarp);
    } while (all_are(kAtBarrier, 0, launch.threads, "not every thread reaches a barrier"));
    std::free(emulated_shared_memory);
  }

  std::vector<int> ordered(int count, int order) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    if (order == kBackward) std::reverse(numbers.begin(), numbers.end());
    if (order == kShuffled) std::shuffle(numbers.begin(), numbers.end(), random_);
    return numbers;
  }

  void pause(State state) {
    Fiber& own = fibers_[threadIdx.x];
    own.state = state;
    [[maybe_unused]] void* sanitizer_stack;
    __sanitizer_start_switch_fiber(&sanitizer_stack, scheduler_stack_, scheduler_bytes_);
    switch_stack(&own.top, scheduler_);
    __sanitizer_finish_switch_fiber(sanitizer_stack, &scheduler_stack_, &scheduler_bytes_);
  }

  // Two sets of values take turns, since a lane may reach its next shuffle before another reads.
  const uint64_t* exchange(uint64_t value) {
    uint64_t* values = exchanged_[fibers_[threadIdx.x].shuffles++ % 2];
    values[threadIdx.x % kWarp] = value;
    pause(kAtShuffle);
    return values;
  }

 private:
  void run_warp(int first) {
    do {
      for (const int lane : lanes_) resume(first + lane);
    } while (all_are(kAtShuffle, first, kWarp, "not every lane reaches a shuffle"));
  }

  // Either all of these threads are in that state or none is. Anything else would hang a GPU.
  bool all_are(State state, int first, int count, const char* fault) const {
    const auto found = std::count_if(fibers_ + first, fibers_ + first + count,
                                     [&](const Fiber& fiber) { return fiber.state == state; });
    if (found && found != count) emulated_fault(fault);
    return found;
  }

  void resume(int thread) {
    Fiber& fiber = fibers_[threadIdx.x = thread];
    if (!fiber.stack) {
      fiber.stack.reset(new char[kStackBytes]);
      // Six registers, the address to start at, and a return address that is never used. Stacks
      // begin at different offsets, or their tops would all compete for the same lines of the
      // cache.
      void** top = reinterpret_cast<void**>(fiber.stack.get() + kStackBytes - thread % 64 * 64) - 8;
      std::fill_n(top, 8, nullptr);
      top[6] = reinterpret_cast<void*>(&serve);
      fiber.top = top;
    }
    [[maybe_unused]] void* sanitizer_stack;
    __sanitizer_start_switch_fiber(&sanitizer_stack, fiber.stack.get(), kStackBytes);
    switch_stack(&scheduler_, fiber.top);
    __sanitizer_finish_switch_fiber(sanitizer_stack, nullptr, nullptr);
  }

  // A fiber lives on, and runs its thread of every later block.
  static void serve() {
    Multiprocessor& own = *current;
    __sanitizer_finish_switch_fiber(nullptr, &own.scheduler_stack_, &own.scheduler_bytes_);
    for (;;) {
      own.launch_->call(own.launch_->arguments);
      own.pause(kEnded);
    }
  }

  const Launch* launch_ = nullptr;
  Fiber fibers_[kMostThreads];
  std::vector<int> lanes_;
  uint64_t exchanged_[2][kWarp];
  std::minstd_rand random_;
  void* scheduler_ = nullptr;
  const void* scheduler_stack_ = nullptr;
  size_t scheduler_bytes_ = 0;
};

// Runs blocks on one more of the host's threads. It is always the same one, because compiled code
// may keep the address of a thread's variable while its fiber is paused.
class TwoMultiprocessors {
 public:
  template <class Work>
  void run_on_both(Work work) {
    work_ = [](void* context, Multiprocessor& own) { (*static_cast<Work*>(context))(own); };
    context_ = &work;
    if (!std::exchange(started_, true)) std::thread([this] { serve(); }).detach();
    busy_ = true, busy_.notify_all();
    work(main);
    busy_.wait(true);
  }

  Multiprocessor main;

 private:
  void serve() {
    for (;;) {
      busy_.wait(false);
      work_(context_, second_);
      busy_ = false, busy_.notify_all();
    }
  }

  Multiprocessor second_;
  void (*work_)(void*, Multiprocessor&) = nullptr;
  void* context_ = nullptr;
  std::atomic<bool> busy_{false};
  bool started_ = false;
};

}  // namespace

extern "C" void __syncthreads() { current->pause(kAtBarrier); }

extern "C" const uint64_t* emulated_exchange(unsigned mask, uint64_t value) {
  if (mask != 0xffffffffu) emulated_fault("only whole warps can shuffle here");
  return current->exchange(value);
}

// In the shuffled order, two blocks run at the same time.
extern "C" void emulated_launch(void (*call)(void**), void** arguments, int blocks, int threads,
                                int shared_bytes, int order) {
  static TwoMultiprocessors& processors = *new TwoMultiprocessors;
  if (threads % kWarp || threads > kMostThreads) emulated_fault("a block must be whole warps");
  const Launch launch{call, arguments, blocks, threads, shared_bytes, order};
  const std::vector<int> numbers = processors.main.ordered(blocks, order);
  std::atomic<int> next{0};
  const auto work = [&](Multiprocessor& own) {
    for (int at; (at = next++) < blocks;) own.run_block(launch, numbers[at]);
  };
  order == kShuffled&& blocks > 1 ? processors.run_on_both(work) : work(processors.main);
}
