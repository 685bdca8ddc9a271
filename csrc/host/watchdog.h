// Ends the process when a link to another host breaks and the job does not end by itself.
//
// It is native because the main thread may be blocked for good, in NCCL or gloo, while it holds
// Python's lock. The links are TCP connections whose keep-alive probes the kernel sends and
// answers, so a host that is merely busy is never taken for a lost one.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace pgl {

class Watchdog {
 public:
  // A socket, and what to print if it breaks. A peer that leaves in good order sends a byte.
  using Link = std::pair<int, std::string>;

  // The sockets must stay open until `stop`.
  Watchdog(std::vector<Link> links, double grace_seconds)
      : links_(std::move(links)), grace_(grace_seconds), thread_([this] { watch(); }) {}

  ~Watchdog() { stop(); }

  void stop() {
    stopped_ = true;
    if (thread_.joinable()) thread_.join();
  }

 private:
  static constexpr int kTickMilliseconds = 50;

  void watch() {
    const Link* broken = await_break();
    const auto deadline = std::chrono::steady_clock::now() + grace_;
    while (!stopped_ && std::chrono::steady_clock::now() < deadline) {
      poll(nullptr, 0, kTickMilliseconds);
    }
    if (stopped_) return;
    [[maybe_unused]] const auto written = write(2, broken->second.data(), broken->second.size());
    _exit(1);
  }

  // Null only after `stop`.
  const Link* await_break() {
    std::vector<pollfd> watched;
    for (const Link& link : links_) watched.push_back({link.first, POLLIN, 0});
    while (!stopped_) {
      if (poll(watched.data(), watched.size(), kTickMilliseconds) <= 0) continue;
      for (size_t i = 0; i < watched.size(); ++i) {
        if (!watched[i].revents) continue;
        char farewell;
        if (recv(watched[i].fd, &farewell, 1, MSG_DONTWAIT) != 1) return &links_[i];
        watched[i].fd = -1;  // which poll skips
      }
    }
    return nullptr;
  }

  const std::vector<Link> links_;
  const std::chrono::duration<double> grace_;
  std::atomic<bool> stopped_{false};
  std::thread thread_;  // last, since it reads the other members
};

}  // namespace pgl
