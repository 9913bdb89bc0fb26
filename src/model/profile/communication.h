#pragma once

#include "model/profile/folder_replay.h"

namespace ringside {

// The calls and proxy operations of one folder's ranks: its history, if it has one, and then their
// windows.
void replay_communication(Timeline& timeline, const Selection::Source& source,
                          FolderReplay& profile);

}  // namespace ringside
