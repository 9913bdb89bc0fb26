#include "model/sites.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"

namespace ringside {

std::vector<const SiteFrame*> Site::frames() const {
  std::vector<const SiteFrame*> found;
  for (const SiteFrame* frame = process != nullptr ? process->sites.find(id) : nullptr;
       frame != nullptr;
       frame = frame->caller < frame->id ? process->sites.find(frame->caller) : nullptr) {
    found.push_back(frame);
  }
  return found;
}

std::string Site::describe() const {
  const std::vector<const SiteFrame*> all = frames();
  if (all.empty()) return "";
  const auto is_users = [](const SiteFrame* frame) {
    return !is_installed_code(frame->file.empty() ? frame->module : frame->file);
  };
  const auto users = std::ranges::find_if(all, is_users);
  // An address in a package's native code is the same for all its calls, and tells nothing.
  if (users == all.end() && all[0]->file.empty()) return "";
  const SiteFrame& frame = users != all.end() ? **users : *all.back();
  const std::string place =
      frame.file.empty()
          ? fmt::format("{}+{:#x}", Path(frame.module).filename().string(), frame.address)
          : fmt::format("{}:{}", Path(frame.file).filename().string(), frame.line);
  return frame.function.empty() ? place : fmt::format("{} ({})", frame.function, place);
}

}  // namespace ringside
