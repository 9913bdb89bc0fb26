#include "base/text.h"
#include "report/profile/exports.h"

namespace ringside {
namespace {

void fold_tree(const Summary& summary, const CallTree& tree, std::string_view last_frame,
               std::ostream& out) {
  constexpr Nanoseconds kMicrosecond = 1000;
  std::string stack;
  std::vector<std::size_t> sizes = {0};
  for (const ProfileEntry& entry : tree.in_order()) {
    sizes.resize(entry.depth + 1);
    stack.resize(sizes.back());
    std::string label = printable(summary.name_of(entry).label);
    // The format has no way to quote its separator.
    std::ranges::replace(label, ';', ':');
    stack.append(entry.depth > 0 ? ";" : "").append(label);
    sizes.push_back(stack.size());
    if (entry.self > 0) {
      out << stack << last_frame << ' ' << (entry.self + kMicrosecond - 1) / kMicrosecond << '\n';
    }
  }
}

}  // namespace

Notes write_folded(const Selection& selection, Grouping grouping, std::ostream& out) {
  Summary summary(grouping);
  Timeline timeline(selection, summary);
  summary.add_up(timeline);
  fold_tree(summary, summary.running.tree, "", out);
  fold_tree(summary, summary.blocked.tree, ";[blocked]", out);
  if (summary.running.count + summary.blocked.count > 0) return timeline.notes;
  fold_tree(summary, summary.regions, "", out);
  timeline.notes.emplace_back(
      "there are no samples, so the stacks are of regions; `ringside run --sample` takes samples");
  return timeline.notes;
}

}  // namespace ringside
