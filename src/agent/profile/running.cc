#include "agent/profile/running.h"

#include "agent/causal/experimenter.h"
#include "storage/plausible.h"

namespace ringside {

void SampleDecoder::add_sample(BufferRecord& record) {
  const Nanoseconds time = context_.clock.time_at(record.ticks);
  const bool is_kept = context_.settings.sample_windows.contain(time);
  if (!is_kept && code_table_ == nullptr) return;
  const auto sample = record.take<buffer::Sample>();
  ThreadState state{sample.program_counter, {}};
  std::copy(sample.registers.begin(), sample.registers.end(), state.registers.begin());
  const auto read = [&](std::uint64_t address) -> std::optional<std::uint64_t> {
    std::uint64_t word = 0;
    const auto piece = pieces_.find(buffer::stack_slot(address));
    if (address < sample.stack_begin || address >= sample.stack_end || address % sizeof word != 0 ||
        piece == pieces_.end()) {
      return std::nullopt;
    }
    std::memcpy(&word, &piece->second[address % buffer::kStackPieceSize], sizeof word);
    return word;
  };
  const NativeStack native = code_.unwind_at(record.ticks, state, read);
  if (code_table_ != nullptr) {
    context_.experimenter->add_sample(code_table_->place_of(native, code_.space_at(record.ticks)));
  }
  if (!is_kept) return;
  if (record.head.detail == 0) python_keys_.clear();
  const SampleRow row{.thread = thread_,
                      .time = time,
                      .weight = sample.weight,
                      .stack = stacks_.make(native, python_keys_, code_.space_at(record.ticks)),
                      .is_whole = static_cast<Flag>(native.is_whole),
                      .cpu_time = sample.cpu_time};
  // The job may have written over its buffer, and a reader refuses a whole batch for one such row.
  if (is_plausible(row)) context_.out.add(row);
}

void SampleDecoder::decode(BufferRecord& record) {
  using buffer::Kind;
  if (record.head.kind == Kind::kStackPiece) {
    auto& piece = pieces_[buffer::stack_slot(record.take<std::uint64_t>())];
    record.payload.copy(piece.data(), piece.size());
  } else if (record.head.kind == Kind::kPythonPlace) {
    const auto place = record.take<buffer::PythonPlace>();
    const std::string_view function = record.take_text(place.function_size);
    stacks_.add_python_place(place.key, function, record.payload, place.line);
  } else if (record.head.kind == Kind::kPythonFrames) {
    if (record.head.detail != 0) python_keys_.clear();
    while (!record.payload.empty()) python_keys_.push_back(record.take<std::uint64_t>());
  } else if (record.head.kind == Kind::kSample) {
    add_sample(record);
  }
}

}  // namespace ringside
