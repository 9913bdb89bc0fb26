#pragma once

#include <list>

#include "agent/profile/blocked.h"
#include "agent/profile/gpu_decoder.h"
#include "agent/profile/markers.h"
#include "agent/profile/running.h"

namespace ringside {

// A process from its start, fork or exec until its next exec or its end: one event buffer.
class Program {
 public:
  Program(ProfileContext& context, FollowedProcess& process, BufferReader buffer,
          const std::string& buffer_name, const Program* parent);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const buffer::Header& header() const { return buffer_.header(); }
  void drain(std::uint64_t ticks);
  // Writes what was held back in case earlier events were still to come.
  void settle() { gpu_.settle(true); }
  void sample_blocked_threads(Nanoseconds now) { blocked_.sample(now); }

 private:
  struct MarkerSource {
    StreamReader reader;
    MarkerDecoder decoder;
    pid_t tid = 0;
    std::string memory_map = {};
    GpuDecoder::Names gpu_names = {};
  };
  struct SampleSource {
    StreamReader reader;
    SampleDecoder decoder;
  };

  void find_streams();
  void note_losses();

  ProfileContext& context_;
  FollowedProcess& process_;
  BufferReader buffer_;
  CodeHistory code_;
  SiteLabels sites_{code_};
  // Null without --causal.
  std::unique_ptr<CodeTableWriter> code_table_;
  StackMaker stacks_;
  BlockedSampler blocked_;
  GpuDecoder gpu_;
  std::list<MarkerSource> markers_;
  std::list<SampleSource> samples_;
  // As last seen in the header.
  std::uint64_t lost_events_ = 0;
  std::uint64_t lost_samples_ = 0;
  std::uint32_t libraries_closed_ = 0;
};

}  // namespace ringside
