// The content of a segment: what changed in an agent's tables. docs/recording.md has the layout.
#pragma once

#include <string>
#include <string_view>

#include "format/log.h"

namespace ringside {

// What turns `before` into `after`. Against an empty log, that is a full copy.
std::string encode_changes(const AgentLog& before, const AgentLog& after);

// Skips tables and columns that it does not know. Throws DamagedData.
void apply_changes(std::string_view changes, AgentLog& log);

std::string encode_batch(const ProfileBatch& batch);
ProfileBatch decode_batch(std::string_view content);

}  // namespace ringside
