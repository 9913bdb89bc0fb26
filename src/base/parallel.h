#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace ringside {

inline constexpr std::size_t kLeastPerThread = 32;

// Runs `work` on a thread if there are enough items, or else when its result is asked for.
template <class Work>
auto start_beside(std::size_t items, Work work) {
  const std::launch either = std::launch::async | std::launch::deferred;
  return std::async(items > 2 * kLeastPerThread ? either : std::launch::deferred, work);
}

// Calls `work(index)` for each index below `count`, and throws what that throws. There are more
// threads than cores, since the work may wait for a file system.
inline void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t kMostThreads = 8;
  // Neighbouring items share cache lines, so a thread takes several at once.
  const std::size_t turn = count / (kMostThreads * kLeastPerThread) + 1;
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t first = 0; (first = next.fetch_add(turn)) < count;) {
      for (std::size_t index = first; index < std::min(first + turn, count); ++index) work(index);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(count / kLeastPerThread, kMostThreads)) {
    helpers.push_back(std::async(take_turns));
  }
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

template <class Item>
std::vector<Item> joined(std::vector<std::vector<Item>> parts) {
  std::size_t size = 0;
  for (const std::vector<Item>& part : parts) size += part.size();
  std::vector<Item> all;
  all.reserve(size);
  for (std::vector<Item>& part : parts) std::ranges::move(part, std::back_inserter(all));
  return all;
}

}  // namespace ringside
