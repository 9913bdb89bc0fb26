#include "agent/profile/program.h"

#include "abi/shared_memory.h"
#include "agent/causal/experimenter.h"

namespace ringside {
namespace {

template <class Source>
void remove_ended(std::list<Source>& sources) {
  sources.remove_if([](Source& source) {
    if (source.reader.has_ended()) source.reader.free_block();
    return source.reader.has_ended();
  });
}

}  // namespace

Program::Program(ProfileContext& context, FollowedProcess& process, BufferReader buffer,
                 const std::string& buffer_name, const Program* parent)
    : context_(context),
      process_(process),
      buffer_(std::move(buffer)),
      code_(process.handle.pid(), buffer_name, context.modules),
      stacks_(context.out, header().python_loop),
      blocked_(context, process, header(), code_, stacks_),
      gpu_(context, process, header().started_paused != 0) {
  if (parent != nullptr) code_.inherit(parent->code_);
  if (context.experimenter != nullptr && buffer_.view().blocks > causal::kCodeTableBlocks) {
    code_table_ = std::make_unique<CodeTableWriter>(
        context.experimenter->places(),
        *reinterpret_cast<causal::CodeTable*>(buffer_.view().block(0)), process.handle.pid());
  }
  const ProbeSettings& probe = context.settings.probe;
  if (probe.sample_period == 0 || header().python_minor_version == 0) return;
  if (header().python_runtime == 0) {
    process.note_problem(context,
                         fmt::format("the frames of this build of Python 3.{} cannot be read",
                                     header().python_minor_version));
  } else if (!probe.can_read_memory) {
    process.note_problem(
        context, "running threads have no Python frames, since process_vm_readv is forbidden");
  }
}

void Program::find_streams() {
  for (StreamReader& reader : buffer_.new_streams()) {
    std::optional<BufferRecord> first = reader.next(UINT64_MAX);
    if (!first || first->head.kind != buffer::Kind::kThread) continue;
    const auto identity = first->take<buffer::ThreadIdentity>();
    const std::shared_ptr<FollowedThread>& thread = process_.thread(
        context_, static_cast<pid_t>(identity.tid), context_.clock.time_at(identity.ticks));
    thread->pthread = identity.pthread;
    if (first->head.detail != 0) {
      samples_.push_back({reader, {context_, thread->row.id, code_, stacks_, code_table_.get()}});
    } else {
      markers_.push_back({reader, {context_, thread, sites_}, thread->row.tid});
    }
  }
}

void Program::note_losses() {
  const std::uint64_t events = shared::load(header().lost_events);
  const std::uint64_t samples = shared::load(header().lost_samples);
  if (events == lost_events_ && samples == lost_samples_) return;
  process_.row.lost_events += events - std::exchange(lost_events_, events);
  process_.row.lost_samples += samples - std::exchange(lost_samples_, samples);
  context_.out.add(process_.row);
}

void Program::drain(std::uint64_t ticks) {
  find_streams();
  const std::uint32_t closed = shared::load(header().libraries_closed);
  if (std::exchange(libraries_closed_, closed) != closed) {
    code_.note_unloading();
    if (code_table_ != nullptr) code_table_->forget_all();
  }
  const bool traces_gpu = context_.settings.probe.traces_gpu();
  // Markers come first, since their streams carry the memory maps that samples need.
  for (MarkerSource& source : markers_) {
    while (std::optional<BufferRecord> record = source.reader.next(ticks)) {
      if (record->head.kind != buffer::Kind::kMaps) {
        if (traces_gpu) gpu_.decode(*record, source.tid, source.gpu_names);
        source.decoder.decode(*record);
        continue;
      }
      if (record->head.detail == buffer::kFirstPiece) source.memory_map.clear();
      source.memory_map += record->payload;
      if (record->payload.empty()) {
        code_.add_copy(record->ticks, std::exchange(source.memory_map, {}));
      }
    }
  }
  for (MarkerSource& source : markers_) {
    source.decoder.read_call_counts(buffer_, ticks, source.reader.has_ended());
  }
  for (SampleSource& source : samples_) {
    while (std::optional<BufferRecord> record = source.reader.next(ticks)) {
      source.decoder.decode(*record);
    }
  }
  gpu_.settle(false);
  code_.forget_copies();
  remove_ended(markers_);
  remove_ended(samples_);
  note_losses();
}

}  // namespace ringside
