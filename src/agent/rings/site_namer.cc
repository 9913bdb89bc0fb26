#include "agent/rings/site_namer.h"

#include "agent/threads.h"

namespace ringside {

void SiteNamer::poll() {
  if (is_busy(naming_)) return;
  if (Sites sites = collector_.take_unnamed_sites(); !sites.empty()) {
    // If no thread can be had, the work waits for finish().
    naming_ = std::async(&SiteNamer::name, this, std::move(sites));
  }
}

void SiteNamer::finish() {
  if (naming_.valid()) naming_.wait();
  collector_.current_log();
  name(collector_.take_unnamed_sites());
}

void SiteNamer::name(const Sites& sites) {
  for (auto [process, site] : sites) {
    Descriptor file(open(site.module.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (fstat(file.get(), &status) != 0) continue;
    // A later step of the job may run another build of the same program.
    const std::string key =
        site.module +
        std::to_string(hash_pair(status.st_ino, status.st_mtim.tv_sec + status.st_mtim.tv_nsec));
    const auto opened = std::make_shared<ModuleFile>(ModuleFile{site.module, std::move(file)});
    Module& module = modules_.try_emplace(key, opened).first->second;
    const SourceLocation source = module.describe(site.address).front();
    site.function = source.function;
    site.file = source.file;
    site.line = source.line;
    collector_.store(process, site);
  }
}

}  // namespace ringside
