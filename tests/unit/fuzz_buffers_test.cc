// A job can scribble on its event buffer. Whatever it writes there, the agent goes on, and the
// profile that it makes is readable to its end. simulator/fuzzing.h says how to run this for
// longer.
#include <gtest/gtest.h>

#include "agent/profile/program.h"
#include "agent/profile/writer.h"
#include "interpret/profile/replay.h"
#include "unit/mutation.h"

namespace ringside::simulator {
namespace {

using buffer::Kind;

constexpr std::uint64_t kLibraryAddress = 0x7000'0000;
constexpr std::uint64_t kMadeCodeAddress = 0x7100'0000;
constexpr std::uint64_t kStackAddress = 0x7f00'0000;

template <class Value>
std::string as_payload(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The file of an event buffer, with a stream after the other.
class BufferImage {
 public:
  explicit BufferImage(std::uint32_t blocks)
      : words_(buffer::file_size(blocks) / 8),
        view_{reinterpret_cast<buffer::Header*>(words_.data()), blocks} {
    *view_.header = {.magic = buffer::kMagic, .started_ticks = ticks_, .blocks = blocks};
    view_.header->python_loop = kLibraryAddress;
  }

  void begin_stream(std::int64_t tid, bool holds_samples) {
    view_.states()[view_.header->blocks_used] = buffer::BlockState::kFirstOfStream;
    ++view_.header->streams_started;
    take_block();
    write(Kind::kThread, holds_samples ? 1 : 0, as_payload(buffer::ThreadIdentity{1, tid, ticks_}));
    write(Kind::kClock, 0, as_payload(ticks_));
  }

  void write(Kind kind, int detail, const std::string& payload = "", int depth = 0) {
    const buffer::Head head{kind, static_cast<std::uint8_t>(detail),
                            static_cast<std::uint32_t>(payload.size() + depth),
                            ++ticks_ & buffer::Head::kTickMask};
    if (head.words() >= static_cast<std::size_t>(block_end_ - next_)) {
      heads_.push_back(next_);
      *next_ = buffer::Head{Kind::kNextBlock, 0, 0, view_.header->blocks_used}.packed();
      take_block();
    }
    heads_.push_back(next_);
    *next_ = head.packed();
    std::memcpy(next_ + 1, payload.data(), payload.size());
    next_ += head.words();
  }

  void scribble(Dice& dice) {
    std::uint64_t* record = heads_[dice.between(0, static_cast<int>(heads_.size()) - 1)];
    buffer::Head head = buffer::Head::unpack(*record);
    const std::uint64_t number = dice.toss() ? odd_number(dice) : dice.between(0, 31);
    switch (dice.between(0, 11)) {
      case 0: head.kind = static_cast<Kind>(number & 63); break;
      case 1: head.detail = static_cast<std::uint8_t>(number); break;
      case 2: head.size = number & buffer::Head::kLargestSize; break;
      case 3: head.ticks = number & buffer::Head::kTickMask; break;
      // The header, and the states of the blocks.
      case 4: words_[dice.between(1, sizeof(buffer::Header) / 8 + 1)] = number; return;
      default:
        const auto size = std::min<std::ptrdiff_t>(head.words(), &words_.back() - record);
        record[dice.between(0, static_cast<int>(size) - 1)] = number;
        return;
    }
    *record = head.packed();
  }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * 8};
  }
  std::uint64_t ticks() const { return ticks_; }

 private:
  void take_block() {
    if (view_.header->blocks_used + 1 >= view_.blocks) throw std::length_error("too few blocks");
    next_ = view_.block(view_.header->blocks_used++);
    block_end_ = next_ + buffer::kBlockWords;
  }

  std::vector<std::uint64_t> words_;
  buffer::View view_;
  std::uint64_t ticks_ = processor::ticks();
  std::uint64_t* next_ = nullptr;
  std::uint64_t* block_end_ = nullptr;
  std::vector<std::uint64_t*> heads_;
};

void write_gpu_work(BufferImage& image, Dice& dice) {
  const std::string slot = as_payload(std::uint64_t{1});
  image.write(Kind::kGpuName, buffer::kFirstPiece, slot + "_Z6kernelI");
  image.write(Kind::kGpuName, 0, slot + "fEvPT_");
  const gpu::Activity activity{.kind = static_cast<gpu::ActivityKind>(dice.between(0, 5)),
                               .to = gpu::Memory::kDevice,
                               .thread = 1,
                               .begin = monotonic_now(),
                               .end = monotonic_now(),
                               .correlation = 1,
                               .device = gpu::bus_id(0, 1, 0),
                               .bytes = 64,
                               .address = kStackAddress + dice.between(0, 1)};
  image.write(Kind::kGpuActivity, 0, slot + as_payload(activity));
}

void write_markers(BufferImage& image, Dice& dice) {
  const std::string text(dice.toss() ? kHostileText : "step");
  const int nesting = dice.between(0, 2);
  const int depth = dice.between(0, 3);
  const std::string id = as_payload<std::uint64_t>(dice.between(0, 2));
  image.write(Kind::kName, nesting, as_payload<std::uint64_t>(nesting) + text);
  image.write(Kind::kBegin, nesting, "", depth);
  switch (dice.between(0, 10)) {
    case 0: image.write(pick(dice, {Kind::kMark, Kind::kStrayEnd}), nesting, text); break;
    case 1:
      image.write(pick(dice, {Kind::kRangeBegin, Kind::kRangeEnd}), nesting, id + text);
      break;
    case 2: image.write(Kind::kCounter, 0, as_payload(1.5) + text); break;
    case 3:
      image.write(Kind::kAnnotation, dice.between(0, 2),
                  as_payload(buffer::Annotation{7, static_cast<std::uint16_t>(nesting),
                                                static_cast<std::uint16_t>(depth), 3}) +
                      "key" + text);
      break;
    case 4:
      image.write(Kind::kProxyStage, 0,
                  as_payload(buffer::ProxyStage{1, 1, 0, 1, static_cast<std::uint16_t>(depth)}));
      break;
    case 5:
      image.write(pick(dice, {Kind::kThreadPaused, Kind::kProcessPaused}), depth == 0 ? 1 : 0);
      break;
    case 6:
      image.write(pick(dice, {Kind::kThreadName, Kind::kGpuNote, Kind::kGpuDropped}), 0, text);
      break;
    case 7:
      image.write(Kind::kCallName, nesting, as_payload<std::uint64_t>(depth) + text);
      image.write(Kind::kCall, depth);
      // Any block will do for counts, even one of a stream.
      image.write(Kind::kCallCounts, 0,
                  as_payload(buffer::CallCounts{static_cast<std::uint32_t>(depth), 0}));
      break;
    default: write_gpu_work(image, dice);
  }
  if (dice.toss()) image.write(Kind::kEnd, nesting, "", depth);
}

// Its stack is a chain of frame pointers, through a library and through code made at run time.
void write_sample(BufferImage& image, Dice& dice) {
  const auto any_code = [&] {
    return pick(dice, {kLibraryAddress, kMadeCodeAddress}) + dice.between(1, 4095);
  };
  std::array<std::uint64_t, buffer::kStackPieceSize / 8> stack{};
  for (int word = 0, words = dice.between(0, 16); word < words; word += 2) {
    stack[word] = kStackAddress + std::uint64_t{8} * (word + 2);
    stack[word + 1] = any_code();
  }
  image.write(Kind::kStackPiece, 0, as_payload(kStackAddress) + as_payload(stack));
  const std::uint64_t key = dice.between(0, 7);
  image.write(Kind::kPythonPlace, 0, as_payload(buffer::PythonPlace{key, 7, 4}) + "loadtrain.py");
  image.write(Kind::kPythonFrames, buffer::kFirstPiece, as_payload(std::array{key, key ^ 3}));
  buffer::Sample sample{{},           any_code(),  kStackAddress, kStackAddress + sizeof stack,
                        kMillisecond, kMillisecond};
  sample.registers.fill(kStackAddress);
  image.write(Kind::kSample, dice.between(0, 1), as_payload(sample));
}

void write_streams(BufferImage& image, Dice& dice) {
  for (const int tid : {1, 2}) {
    image.begin_stream(tid, true);
    for (int count = dice.between(1, 8); count > 0; --count) write_sample(image, dice);
    image.begin_stream(tid, false);
    for (int count = dice.between(1, 30); count > 0; --count) write_markers(image, dice);
    // The kernel's own library is the one that is there without a file.
    image.write(
        Kind::kMaps, buffer::kFirstPiece,
        fmt::format("{:x}-{:x} r-xp 0 00:00 0 [vdso]\n{:x}-{:x} rwxp 0 00:00 0\n", kLibraryAddress,
                    kLibraryAddress + 8192, kMadeCodeAddress, kMadeCodeAddress + 8192));
    image.write(Kind::kMaps, 0);
    if (dice.toss()) image.write(Kind::kThreadEnd, 0, "worker");
  }
}

// As the profiler does. Its process is none, so nothing of another is read.
void follow_buffer(BufferReader buffer, std::uint64_t ticks, const Path& folder) {
  RunSettings settings;
  settings.probe = {.categories = Categories::all(), .traces = true, .sample_period = kMillisecond};
  ProfileContext context{settings, ProfileBuilder({}), {}, {}};
  FollowedProcess process(0);
  process.row.id = 1;
  context.out.add(process.row);
  Program program(context, process, std::move(buffer), "1.events", nullptr);
  context.clock.read();
  program.drain(ticks);
  context.out.start_file();
  context.out.add(process.row);
  for (const auto& [tid, thread] : process.threads) {
    context.out.add(thread->row);
    repeat_open_regions(context, *thread);
  }
  program.drain(UINT64_MAX);
  program.settle();
  for (const auto& [tid, thread] : process.threads) {
    abandon_regions(context, *thread, monotonic_now());
  }
  context.out.seal(monotonic_now());
  ProfileWriter writer(
      folder, true, [] { ADD_FAILURE() << "the profile was not written"; },
      [](const ProfileWriter::Files&) {});
  writer.write(context.out.take_full_batches());
  writer.wait_until_written();
}

struct EventCounts : TimelineSink {
  void begin_region(const TimelineThread& /*thread*/, const TimelineRegion& /*region*/) override {
    ++begins;
  }
  void end_region(const TimelineThread& /*thread*/, std::span<const TimelineRegion> /*open*/,
                  std::size_t /*index*/, Nanoseconds /*time*/, Ending /*ending*/) override {
    ++ends;
  }
  void add_range(const TimelineProcess& /*process*/, const TimelineRegion& /*range*/,
                 Nanoseconds /*end*/, Ending /*ending*/) override {}
  void add_mark(const TimelineThread& /*thread*/, const TimelineMark& /*mark*/) override {}
  void add_sample(const TimelineThread& /*thread*/, const StackSample& /*sample*/) override {
    ++samples;
  }
  void add_point(const TimelineSeries& /*series*/, Nanoseconds /*time*/,
                 double /*value*/) override {}
  void add_gpu_activity(const TimelineGpuActivity& /*done*/) override { ++gpu_activities; }
  void finish_thread(const TimelineThread& /*thread*/) override {}
  void finish_process(const TimelineProcess& /*process*/) override {}

  int begins = 0;
  int ends = 0;
  int samples = 0;
  int gpu_activities = 0;
};

TEST(FuzzBuffers, WithAnyWordsGiveAReadableProfile) {
  EventCounts counts;
  for (Seeds seeds(400); seeds.next();) {
    SCOPED_TRACE(seeds.seed());
    Dice dice(seeds.seed());
    BufferImage image(16);
    const std::uint64_t began = image.ticks();
    write_streams(image, dice);
    for (int count = 1 << dice.between(0, 6); count > 0; --count) image.scribble(dice);
    const ScratchDirectory scratch;
    save_file(scratch.path() / "1.events", image.bytes());
    auto buffer = BufferReader::take_over(scratch.path() / "1.events", UINT64_MAX);
    if (!buffer) continue;
    const Folder folder{scratch.path(), {}, {}};
    follow_buffer(std::move(*buffer), began + dice.between(0, 200), folder.path);

    Selection selection;
    const Attempts nothing;
    Timeline timeline(selection, counts);
    replay({&nothing, {{&folder, 0, {}}}, {}}, timeline);
    // Others repeat what the job has said.
    for (const std::string& note : timeline.notes) {
      ASSERT_EQ(note.find(kProfilePrefix), std::string::npos) << note;
    }
    ASSERT_EQ(counts.begins, counts.ends);
  }
  EXPECT_GT(std::min({counts.begins, counts.samples, counts.gpu_activities}), 100);
}

}  // namespace
}  // namespace ringside::simulator
