// Names in node-local storage that the probe and the agent agree on.
#pragma once

#include <string_view>
namespace ringside {

// Followed by six random characters.
inline constexpr const char* kRingDirectoryPrefix = "ringside-rings-";
// In a ring directory: a link to the folder that its rings belong in.
inline constexpr const char* kFolderLinkName = "folder";
// In a ring directory: a link whose text is the agent's pid and PID namespace.
inline constexpr const char* kAgentLinkName = "agent";

inline constexpr std::string_view kRingSuffix = ".ring";

}  // namespace ringside
