// Collectives between the processes of one host, through memory that all of them map.
//
// Work goes in rounds. In each, a rank writes its own slot, announces the round, waits for the
// others, and reads their slots. Rounds alternate between two sets of slots, so a rank that is one
// round ahead never overwrites what another still reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "host/shared_counter.h"

namespace pgl {

class Collectives {
 public:
  static int64_t bytes_needed(int ranks) {
    return ranks * (int64_t{sizeof(Notice)} + 2 * slot_bytes(ranks));
  }

  // `memory` starts as zeros. `is_alive` is asked now and then about a rank that is late.
  Collectives(char* memory, int rank, int ranks, std::function<bool(int)> is_alive)
      : notices_(reinterpret_cast<Notice*>(memory)),
        slots_(memory + ranks * sizeof(Notice)),
        rank_(rank),
        ranks_(ranks),
        slot_bytes_(slot_bytes(ranks)),
        is_alive_(std::move(is_alive)) {}

  int ranks() const { return ranks_; }

  void barrier() { meet(call(Kind::kBarrier, 0)); }

  // `all` is [ranks, bytes].
  void all_gather(const char* own, int64_t bytes, char* all) {
    for (int64_t done = 0; done < bytes; done += slot_bytes_) {
      const int64_t size = std::min(slot_bytes_, bytes - done);
      std::memcpy(outgoing<char>(), own + done, size);
      meet(call(Kind::kGather, bytes));
      for (int rank = 0; rank < ranks_; ++rank)
        std::memcpy(all + rank * bytes + done, incoming<char>(rank), size);
    }
  }

  struct Bytes {
    char* data;
    int64_t size;
  };

  // Sends sent[r] to rank r, and fills received[r] from it. A rank's own two entries are not used.
  void all_to_all(const std::vector<Bytes>& sent, const std::vector<Bytes>& received) {
    const int64_t longest = longest_message(sent, received);
    const int64_t room = slot_bytes_ / std::max(1, ranks_ - 1);
    const auto place = [&](int from, int to) { return (to - from - 1 + ranks_) % ranks_ * room; };
    for (int64_t done = 0; done < longest; done += room) {
      for (int peer = 0; peer < ranks_; ++peer) {
        const int64_t size = std::min(room, sent[peer].size - done);
        if (peer == rank_ || size <= 0) continue;
        std::memcpy(outgoing<char>() + place(rank_, peer), sent[peer].data + done, size);
      }
      meet(call(Kind::kAllToAll, longest));
      for (int peer = 0; peer < ranks_; ++peer) {
        const int64_t size = std::min(room, received[peer].size - done);
        if (peer == rank_ || size <= 0) continue;
        std::memcpy(received[peer].data + done, incoming<char>(peer) + place(peer, rank_), size);
      }
    }
  }

  // Every rank gets the same bytes, since terms are added in the order of the ranks.
  template <class T>
  void all_reduce(T* values, int64_t count) {
    const int64_t longest_run = slot_bytes_ / sizeof(T);
    const uint64_t tag = call(Kind::kReduce, count * sizeof(T));
    for (int64_t done = 0; done < count; done += longest_run) {
      T* run = values + done;
      const int64_t size = std::min(longest_run, count - done);
      std::memcpy(outgoing<T>(), run, size * sizeof(T));
      meet(tag);
      if (ranks_ == 2) {  // adding it all twice is cheaper than a second round
        add(incoming<T>(1 - rank_), size, run);
        continue;
      }
      const auto start = [&](int rank) { return size * rank / ranks_; };
      const int64_t begin = start(rank_), own = start(rank_ + 1) - begin;
      std::copy_n(incoming<T>(0) + begin, own, outgoing<T>());
      for (int rank = 1; rank < ranks_; ++rank) add(incoming<T>(rank) + begin, own, outgoing<T>());
      meet(tag);
      for (int rank = 0; rank < ranks_; ++rank) {
        std::copy_n(incoming<T>(rank), start(rank + 1) - start(rank), run + start(rank));
      }
    }
  }

 private:
  enum class Kind : uint64_t { kBarrier, kGather, kReduce, kAllToAll };
  struct alignas(128) Notice {
    SharedCounter round;
    uint64_t calls[2];  // by set of slots
  };

  // A slot stays in the cache between its writer and its readers. Within that it grows with the
  // ranks, since each round waits for all of them.
  static int64_t slot_bytes(int ranks) { return int64_t{1 << 17} * std::clamp(ranks - 1, 1, 8); }

  static uint64_t call(Kind kind, int64_t bytes) {
    return static_cast<uint64_t>(bytes) << 2 | static_cast<uint64_t>(kind);
  }

  // Between any two ranks. It also checks that this rank expects what the others send.
  int64_t longest_message(const std::vector<Bytes>& sent, const std::vector<Bytes>& received) {
    std::vector<int64_t> own(ranks_), all(int64_t{ranks_} * ranks_);
    for (int peer = 0; peer < ranks_; ++peer) own[peer] = peer == rank_ ? 0 : sent[peer].size;
    all_gather(reinterpret_cast<const char*>(own.data()), ranks_ * sizeof(int64_t),
               reinterpret_cast<char*>(all.data()));
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer != rank_ && all[peer * ranks_ + rank_] != received[peer].size) {
        throw std::invalid_argument("rank " + std::to_string(peer) +
                                    " sends another size than rank " + std::to_string(rank_) +
                                    " expects");
      }
    }
    return *std::max_element(all.begin(), all.end());
  }

  template <class T>
  static void add(const T* __restrict terms, int64_t count, T* __restrict sums) {
    for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
  }

  template <class T>
  T* slot(uint32_t round, int rank) const {
    return reinterpret_cast<T*>(slots_ + (2 * rank + round % 2) * slot_bytes_);
  }
  template <class T>
  T* outgoing() const {
    return slot<T>(round_ + 1, rank_);
  }
  template <class T>
  const T* incoming(int rank) const {
    return slot<T>(round_, rank);
  }

  void meet(uint64_t own_call) {
    ++round_;
    notices_[rank_].calls[round_ % 2] = own_call;
    notices_[rank_].round.raise_to(round_);
    for (int rank = 0; rank < ranks_; ++rank) {
      await(rank);
      if (notices_[rank].calls[round_ % 2] != own_call) {
        throw std::invalid_argument("rank " + std::to_string(rank) +
                                    " made another call than rank " + std::to_string(rank_));
      }
    }
  }

  void await(int rank) const {
    SharedCounter& round = notices_[rank].round;
    while (!round.await(round_)) {
      // It may have arrived and left since the last look.
      if (!is_alive_(rank) && !round.await(round_)) {
        throw std::runtime_error("rank " + std::to_string(rank) + " has left");
      }
    }
  }

  Notice* const notices_;
  char* const slots_;
  const int rank_, ranks_;
  const int64_t slot_bytes_;
  const std::function<bool(int)> is_alive_;
  uint32_t round_ = 0;
};

}  // namespace pgl
