#pragma once

#include "agent/causal/code_table.h"
#include "agent/profile/buffer_reader.h"
#include "agent/profile/code_history.h"
#include "agent/profile/followed.h"
#include "agent/profile/stack_maker.h"

namespace ringside {

// Unwinds the samples that one running thread has taken of itself.
class SampleDecoder {
 public:
  SampleDecoder(ProfileContext& context, std::uint32_t thread, CodeHistory& code,
                StackMaker& stacks, CodeTableWriter* code_table)
      : context_(context), thread_(thread), code_(code), stacks_(stacks), code_table_(code_table) {}

  void decode(BufferRecord& record);

 private:
  void add_sample(BufferRecord& record);

  ProfileContext& context_;
  std::uint32_t thread_;
  CodeHistory& code_;
  StackMaker& stacks_;
  // Null without --causal.
  CodeTableWriter* code_table_;
  // The thread's stack, by slot, as it was last sent.
  std::unordered_map<std::size_t, std::array<char, buffer::kStackPieceSize>> pieces_;
  std::vector<std::uint64_t> python_keys_;
};

}  // namespace ringside
