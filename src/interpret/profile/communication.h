#pragma once

#include "interpret/profile/folder_replay.h"

namespace ringside {

// The calls and proxy operations of one folder's ranks: its history, if it has one, and then their
// windows.
void replay_communication(Timeline& timeline, const Attempts& attempts, const ProfileSource& source,
                          FolderReplay& profile);

}  // namespace ringside
