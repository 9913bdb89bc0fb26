#include "model/exceptions.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/machine.h"
#include "base/text.h"

namespace ringside {

const RaisedException* telling_exception(const Job& job, const Rank& rank) {
  constexpr std::size_t kMostCompared = 64;
  const Process& process = *rank.process;
  if (const RaisedException* uncaught = process.uncaught_exception()) return uncaught;
  const Nanoseconds began =
      process.listed_from == 1 && !rank.operations.empty() ? rank.operations[0].called : 0;
  const std::span others = std::span(job.ranks).first(std::min(job.ranks.size(), kMostCompared));
  const RaisedException* latest = nullptr;
  for (const RaisedException& own : process.exceptions) {
    const auto has_as_many = [&](const Rank& other) {
      return &other != &rank &&
             std::ranges::any_of(other.process->exceptions, [&](const RaisedException& each) {
               return each.is_alike(own) && each.count >= own.count;
             });
    };
    if (own.last >= began && (latest == nullptr || own.last > latest->last) &&
        2 * std::ranges::count_if(others, has_as_many) < std::ssize(others)) {
      latest = &own;
    }
  }
  return latest;
}

std::string describe_exception(const RaisedException& exception) {
  std::string text(text_of(exception.type));
  const std::string_view message = trim(text_of(exception.message));
  if (!message.empty()) {
    text += ": " + valid_utf8(std::string(message.substr(0, message.find('\n'))));
  }
  if (exception.line == 0) return text;
  return fmt::format("{}, at {} ({}:{})", text, text_of(exception.function),
                     Path(text_of(exception.file)).filename().string(), exception.line);
}

}  // namespace ringside
