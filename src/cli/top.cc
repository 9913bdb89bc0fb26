#include <fmt/format.h>
#include <sys/eventfd.h>

#include <clocale>
#include <mutex>
#include <thread>

#include "agent/rings/recovery.h"
#include "analysis/diagnose.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "cli/verdicts/verdict.h"
#include "report/top.h"

namespace ringside {
namespace {

// Reading takes at most a fifth of the time, since the job shares the file system.
constexpr int kPauseFactor = 4;

TopView read_top_view(const TopOptions& options) {
  const Attempts attempts = build_attempts(read_with_rings(options.recording));
  // Shows the latest attempt, whatever became of earlier ones, and skips its costly profile.
  const Job* latest = attempts.jobs.empty() ? nullptr : &attempts.jobs.back();
  Verdict verdict = options.attempt > 0 ? choose_verdict(attempts, options.attempt)
                                        : make_verdict(attempts, latest);
  if (verdict.job != nullptr) diagnose_speed(*verdict.job, verdict.diagnosis);
  TopView view = make_top_view(verdict);
  const auto goes_on = [](const Folder& folder) { return folder.log.agent.finished == 0; };
  if (verdict.job == nullptr && !verdict.cannot_tell() &&
      std::ranges::any_of(attempts.folders, goes_on)) {
    view.headline = "Waiting for the job to communicate.";
  }
  return view;
}

// Hands views from the reading thread to the screen. That thread is never joined: a frozen file
// system must not keep the user from leaving.
struct Mailbox {
  std::mutex mutex;
  std::optional<TopView> view;
  Nanoseconds period = 0;
  Descriptor filled{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
};

void read_for_ever(const TopOptions& options, const std::shared_ptr<Mailbox>& mailbox) {
  for (;;) {
    const Nanoseconds began = monotonic_now();
    TopView view;
    try {
      view = read_top_view(options);
    } catch (const std::exception& error) {
      view.headline = fmt::format("Waiting: {}", error.what());
    }
    const Nanoseconds took = monotonic_now() - began;
    // The pause is capped, since a reading may have been slow only because we were stopped.
    const Nanoseconds pause = std::max(from_seconds(options.interval_seconds) - took,
                                       std::min(kPauseFactor * took, 60 * kSecond));
    {
      const std::lock_guard lock(mailbox->mutex);
      mailbox->view = std::move(view);
      mailbox->period = took + pause;
    }
    eventfd_write(mailbox->filled.get(), 1);
    sleep_for(pause);
  }
}

std::string styled(const char* style, const std::string& line) {
  return fmt::format("\033[{}m{}\033[m", style, line);
}

class TopScreen {
 public:
  explicit TopScreen(RankOrder order) : order_(order) {}

  void show(TopView view, Nanoseconds period) {
    view_ = std::move(view);
    period_ = period;
    shown_at_ = monotonic_now();
    sort_rows(view_.rows, order_);
  }

  // Returns false if the key means to quit.
  bool press(const std::string& key) {
    const auto is = [&](std::initializer_list<std::string_view> keys) {
      return std::ranges::find(keys, key) != keys.end();
    };
    const auto go_up = [&](std::size_t rows) { first_ -= std::min(first_, rows); };
    if (is({"j", "\033[B", "\033OB"})) first_ += 1;
    if (is({"k", "\033[A", "\033OA"})) go_up(1);
    if (is({" ", "\033[6~"})) first_ += page_;
    if (is({"b", "\033[5~"})) go_up(page_);
    if (is({"g", "\033[H", "\033OH", "\033[1~"})) first_ = 0;
    if (is({"G", "\033[F", "\033OF", "\033[4~"})) first_ = view_.rows.size();
    if (is({"s", "S"})) {
      const std::size_t count = kRankOrderNames.size();
      const std::size_t step = key == "s" ? 1 : count - 1;
      order_ = static_cast<RankOrder>((static_cast<std::size_t>(order_) + step) % count);
      sort_rows(view_.rows, order_);
      first_ = 0;
    }
    keep_in_view();
    return !is({"q", "Q", "\4"});
  }

  std::vector<std::string> lines(Terminal::Size size) {
    std::vector<std::string> lines =
        wrap_lines(view_.headline, size.columns, std::clamp<std::size_t>(size.lines / 6, 1, 3));
    for (std::string& line : lines) line = styled(view_.has_finding ? "1;31" : "1", line);
    if (size.lines >= 8) lines.push_back(wrap_lines(view_.summary, size.columns, 1)[0]);
    page_ = size.lines - std::min(size.lines, lines.size() + 2);
    keep_in_view();
    if (!view_.rows.empty()) {
      const std::vector<std::string> table = table_lines(view_.rows, first_, page_, size.columns);
      lines.push_back(styled("7", table[0]));
      for (std::size_t row = 1; row < table.size(); ++row) {
        const bool is_culprit = view_.rows[first_ + row - 1].state == RowState::kCulprit;
        lines.push_back(is_culprit ? styled("1;31", table[row]) : table[row]);
      }
    }
    lines.resize(size.lines);
    if (size.lines > 1) lines.back() = wrap_lines(footer(), size.columns, 1)[0];
    return lines;
  }

 private:
  void keep_in_view() {
    first_ = std::min(first_, view_.rows.size() - std::min(view_.rows.size(), page_));
  }

  std::string footer() const {
    std::string text = fmt::format("q quit  s sort: {}", entry_for(kRankOrderNames, order_));
    if (view_.rows.size() > page_) {
      text += fmt::format("  arrows scroll: {}-{} of {}", first_ + 1, first_ + page_,
                          view_.rows.size());
    }
    const Nanoseconds age = monotonic_now() - shown_at_;
    if (age > period_ + 2 * kSecond) return text + "  NOT READ FOR " + describe_duration(age);
    return period_ > 0 ? text + "  every " + describe_duration(period_) : text;
  }

  TopView view_{"Reading the recording."};
  RankOrder order_;
  Nanoseconds shown_at_ = monotonic_now();
  Nanoseconds period_ = 0;
  std::size_t first_ = 0;
  std::size_t page_ = 0;
};

[[noreturn]] void watch_live(const TopOptions& options, RankOrder order) {
  {
    Terminal terminal;
    TopScreen screen(order);
    const auto mailbox = std::make_shared<Mailbox>();
    std::thread(read_for_ever, options, mailbox).detach();
    for (bool goes_on = true; goes_on;) {
      if (eventfd_t count = 0; eventfd_read(mailbox->filled.get(), &count) == 0) {
        const std::lock_guard lock(mailbox->mutex);
        if (mailbox->view) screen.show(*std::exchange(mailbox->view, {}), mailbox->period);
      }
      terminal.draw(screen.lines(Terminal::size()));
      for (const std::string& key : terminal.wait_for_keys(mailbox->filled.get(), kSecond)) {
        goes_on = goes_on && screen.press(key);
      }
    }
  }
  // The reading thread may be using what exit(3) would destroy.
  _exit(0);
}

}  // namespace

int watch_job(const TopOptions& options) {
  // Our output is always UTF-8, so widths must be measured that way whatever the user's locale.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  const auto order = static_cast<RankOrder>(std::ranges::find(kRankOrderNames, options.sort) -
                                            kRankOrderNames.begin());
  if (!options.once && has_terminal()) watch_live(options, order);

  TopView view = read_top_view(options);
  std::string text = wrap_lines(view.headline, kUnlimited, 1)[0] + "\n";
  if (!view.rows.empty()) {
    sort_rows(view.rows, order);
    text += view.summary + "\n";
    for (const std::string& line : table_lines(view.rows, 0, kUnlimited, kUnlimited)) {
      text += line + "\n";
    }
  }
  write_stdout(text);
  return 0;
}

}  // namespace ringside
