#pragma once

#include <span>

namespace ringside::probe {

// Copies the communication and launcher settings of this process's environment, and nothing that
// could be a secret, as NAME=VALUE each followed by a NUL. What does not fit is left out.
void copy_kept_settings(std::span<char> target);

}  // namespace ringside::probe
