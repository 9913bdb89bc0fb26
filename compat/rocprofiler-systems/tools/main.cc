// The programs are the same but for their names.
#include "base/text.h"
#include "causal.h"
#include "tools.h"

int main(int count, char** words) try {
  using namespace ringside::rocprofsys;
  const Words arguments(words + 1, words + count);
  const std::string tool = own_program().filename();
  if (tool == "rocprof-sys-causal") return launch_causal(arguments);
  if (tool == "rocprof-sys-avail") return list_available(arguments);
  if (tool == "rocprof-sys-attach") return attach(arguments);
  if (tool == "rocsys") return run_subcommand(arguments);
  if (count != 2 || arguments[0] != kWriteFilesArgument) return launch(tool, arguments);
  write_files();
  return 0;
} catch (const std::exception& error) {
  ringside::tell_user(error.what());
  return 1;
}
