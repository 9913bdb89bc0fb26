#include "agent/site_namer.h"

#include <condition_variable>

namespace ringside {

SiteNamer::SiteNamer(Collector& collector)
    : collector_(collector), thread_([this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any sleeper;
        while (!stop.stop_requested()) {
          name_new_sites();
          sleeper.wait_for(lock, stop, std::chrono::milliseconds(200), [] { return false; });
        }
      }) {}

void SiteNamer::finish() {
  thread_ = {};
  collector_.current_log();
  name_new_sites();
}

void SiteNamer::name_new_sites() {
  for (auto& [process, site] : collector_.take_unnamed_sites()) {
    Descriptor file(open(site.module.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (fstat(file.get(), &status) != 0) continue;
    // A later step of the job may run another build of the same program.
    const std::string key =
        site.module +
        std::to_string(hash_pair(status.st_ino, status.st_mtim.tv_sec + status.st_mtim.tv_nsec));
    Module& module =
        modules_
            .try_emplace(key,
                         std::make_shared<ModuleFile>(ModuleFile{site.module, std::move(file)}))
            .first->second;
    const SourceLocation source = module.describe(site.address).front();
    site.function = source.function;
    site.file = source.file;
    site.line = source.line;
    collector_.store(process, site);
  }
}

}  // namespace ringside
