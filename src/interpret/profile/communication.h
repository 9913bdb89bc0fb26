#pragma once

#include "interpret/profile/folder_replay.h"

namespace ringside {

// Replays the calls and transfers of one folder's ranks: first its history, then the model's.
void replay_communication(Timeline& timeline, const Attempts& attempts, const ProfileSource& source,
                          FolderReplay& profile);

}  // namespace ringside
