// Small random changes that leave most of an input as it was, so that its reader gets far.
#pragma once

#include <string>

#include "base/files.h"
#include "simulator/fuzzing.h"

namespace ringside::simulator {

// It is to come out of a terminal's text escaped, and out of JSON as UTF-8.
inline constexpr std::string_view kHostileText = "\x1b[2J\xff</script>\"'{}%s";

void mutate_bytes(std::string& bytes, Dice& dice);
// Of a line, or of a value: one in quotes, or after an equals sign.
void mutate_text(std::string& text, Dice& dice);

void save_file(const Path& path, std::string_view bytes);

class ScratchDirectory {
 public:
  ScratchDirectory();
  ~ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace ringside::simulator
