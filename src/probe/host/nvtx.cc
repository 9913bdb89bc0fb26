// NVTX 2 and 3. Each copy of NVTX in the process loads the library that NVTX_INJECTION64_PATH
// names, and lets it fill in tables of functions. The layouts and numbers are those of NVIDIA's
// nvtx3 headers (nvtxTypes.h, nvtxExtTypes.h, nvToolsExtPayload.h).
#include <bit>
#include <initializer_list>

#include "base/hash.h"
#include "base/utf8.h"
#include "probe/host/selection.h"

namespace ringside::host {
namespace {

using AnyFunction = void (*)();

struct NvtxCallbacks {
  std::size_t size;
  int (*get_table)(int module, AnyFunction*** slots, unsigned* count);
};

struct NvtxAttributes {
  std::uint16_t version;
  std::uint16_t size;
  std::array<std::uint32_t, 3> category_and_color;
  std::int32_t payload_type;
  std::uint64_t payload;
  std::int32_t message_type;
  const void* message;
};
static_assert(sizeof(NvtxAttributes) == 48);

struct NvtxExtension {
  struct Segment {
    std::size_t id;
    std::size_t count;
    AnyFunction* slots;
  };
  std::array<std::uint16_t, 2> version_and_size;
  std::uint16_t module;
  std::uint16_t compatibility;
  std::size_t segment_count;
  Segment* segments;
};

// A message as UTF-8, whatever the locale.
class Message {
 public:
  explicit Message(const char* text) : text_(text) {}
  explicit Message(const wchar_t* text) { convert(text); }
  explicit Message(const NvtxAttributes* attributes) {
    enum : std::uint8_t { kAscii = 1, kWide, kRegistered };
    if (attributes == nullptr) return;
    if (attributes->message_type == kWide) {
      convert(static_cast<const wchar_t*>(attributes->message));
    }
    if (attributes->message_type == kAscii || attributes->message_type == kRegistered) {
      text_ = static_cast<const char*>(attributes->message);
    }
  }

  const char* text() const { return text_ != nullptr ? text_ : ""; }

 private:
  void convert(const wchar_t* letters) {
    std::size_t size = 0;
    for (; letters != nullptr && *letters != 0 && size + 4 < converted_.size(); ++letters) {
      size += encode_utf8(*letters, &converted_[size]);
    }
    converted_[size] = '\0';
    text_ = converted_.data();
  }

  const char* text_ = nullptr;
  std::array<char, 256> converted_;
};

// A domain's handle is its nesting. Domains may share one.
using Domain = std::uintptr_t;
constexpr Domain kDefaultDomain = 0;
constexpr Domain kUnrecordedDomain = buffer::kNestings;

// NCCL puts a range around each call. Where only recent events are kept, those say nothing that the
// recorded calls do not, and would add much to their cost.
bool repeats_collectives(std::string_view domain) {
  return domain == "NCCL" && settings().categories.has(Category::kCollectives) &&
         !settings().keeps_whole_profile();
}

std::uint8_t nesting_of(Domain domain) {
  return domain > buffer::kFirstNvtxNesting && domain < buffer::kNestings
             ? domain
             : Domain{buffer::kFirstNvtxNesting};
}

template <class Text>
Domain create_domain(Text name) {
  constexpr Domain kFirstNamed = buffer::kFirstNvtxNesting + 1;
  if (repeats_collectives(Message(name).text())) return kUnrecordedDomain;
  std::uint64_t hash = 0;
  for (; name != nullptr && *name != 0; ++name) hash = hash_pair(hash, *name);
  return kFirstNamed + hash % (buffer::kNestings - kFirstNamed);
}

// A registered string lasts as long as the process.
template <class Text>
const char* register_string(Domain /*domain*/, Text text) {
  return strdup(Message(text).text());
}

void annotate_payload(std::uint8_t nesting, const NvtxAttributes& attributes) {
  enum : std::uint8_t { kUnsigned64 = 1, kSigned64, kDouble, kUnsigned32, kSigned32, kFloat };
  const auto low = static_cast<std::uint32_t>(attributes.payload);
  const auto add = [&](buffer::AnnotationType type, auto value) {
    annotate(nesting, "payload", type, std::bit_cast<std::uint64_t>(value));
  };
  switch (attributes.payload_type) {
    case kUnsigned64:
    case kSigned64: return add(buffer::AnnotationType::kInteger, attributes.payload);
    case kDouble: return add(buffer::AnnotationType::kDouble, attributes.payload);
    case kUnsigned32: return add(buffer::AnnotationType::kInteger, std::uint64_t{low});
    case kSigned32:
      return add(buffer::AnnotationType::kInteger, std::int64_t{static_cast<std::int32_t>(low)});
    case kFloat: return add(buffer::AnnotationType::kDouble, double{std::bit_cast<float>(low)});
    default: return;
  }
}

template <class Source>
int push_in(Domain domain, Source source) {
  if (domain == kUnrecordedDomain) return 0;
  const int depth = begin_vendor_region(nesting_of(domain), Message(source).text());
  if constexpr (std::is_same_v<Source, const NvtxAttributes*>) {
    if (source != nullptr) annotate_payload(nesting_of(domain), *source);
  }
  return depth;
}
int pop_in(Domain domain) {
  return domain != kUnrecordedDomain ? end_selectable_region(nesting_of(domain)) : 0;
}

template <class Source>
void mark_in(Domain domain, Source source) {
  mark(nesting_of(domain), Message(source).text());
}

template <class Source>
std::uint64_t start_in(Domain domain, Source source) {
  return begin_range(nesting_of(domain), Message(source).text());
}
void stop_in(Domain domain, std::uint64_t id) { end_range(nesting_of(domain), id); }

template <class Text>
void name_os_thread(std::uint32_t thread, Text name) {
  if (thread == syscall(SYS_gettid)) name_thread(Message(name).text());
}

template <auto Function, class... Arguments>
auto in_default_domain(Arguments... arguments) {
  return Function(kDefaultDomain, arguments...);
}

// With a payload, the name is somewhere in a schema. NCCL gives the name to an ordinary push, and
// the payload to the pop.
int push_payload(Domain domain, const void* /*payloads*/, std::size_t /*count*/) {
  return push_in(domain, "NVTX payload");
}
int pop_payload(Domain domain, const void* /*payloads*/, std::size_t /*count*/) {
  return pop_in(domain);
}
void stop_payload(Domain domain, std::uint64_t id, const void* /*payloads*/,
                  std::size_t /*count*/) {
  stop_in(domain, id);
}

struct Entry {
  template <class Function>
  Entry(unsigned its_slot, Function* its_function)
      : slot(its_slot), function(reinterpret_cast<AnyFunction>(its_function)) {}

  unsigned slot;
  AnyFunction function;
};

void fill_table(const NvtxCallbacks& callbacks, int module, std::initializer_list<Entry> entries) {
  AnyFunction** slots = nullptr;
  unsigned count = 0;
  if (callbacks.get_table(module, &slots, &count) == 0) return;
  for (const Entry& entry : entries) {
    if (entry.slot < count && slots[entry.slot] != nullptr) *slots[entry.slot] = entry.function;
  }
}

void fill_tables(const NvtxCallbacks& callbacks) {
  using Full = const NvtxAttributes*;
  using Narrow = const char*;
  using Wide = const wchar_t*;
  constexpr int kCore = 1;
  constexpr int kDomains = 5;
  fill_table(callbacks, kCore,
             {{1, &in_default_domain<mark_in<Full>, Full>},
              {2, &in_default_domain<mark_in<Narrow>, Narrow>},
              {3, &in_default_domain<mark_in<Wide>, Wide>},
              {4, &in_default_domain<start_in<Full>, Full>},
              {5, &in_default_domain<start_in<Narrow>, Narrow>},
              {6, &in_default_domain<start_in<Wide>, Wide>},
              {7, &in_default_domain<stop_in, std::uint64_t>},
              {8, &in_default_domain<push_in<Full>, Full>},
              {9, &in_default_domain<push_in<Narrow>, Narrow>},
              {10, &in_default_domain<push_in<Wide>, Wide>},
              {11, +[] { return pop_in(kDefaultDomain); }},
              {14, &name_os_thread<Narrow>},
              {15, &name_os_thread<Wide>}});
  fill_table(callbacks, kDomains,
             {{1, &mark_in<Full>},
              {2, &start_in<Full>},
              {3, &stop_in},
              {4, &push_in<Full>},
              {5, &pop_in},
              {10, &register_string<Narrow>},
              {11, &register_string<Wide>},
              {12, &create_domain<Narrow>},
              {13, &create_domain<Wide>}});
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int InitializeInjectionNvtx2(const void* (*get_export_table)(std::uint32_t id)) {
  constexpr std::uint32_t kCallbacks = 1;
  const auto* callbacks = static_cast<const NvtxCallbacks*>(get_export_table(kCallbacks));
  if (callbacks == nullptr) return 0;
  fill_tables(*callbacks);
  return 1;
}

int InitializeInjectionNvtxExtension(const void* module) {
  constexpr std::uint16_t kPayloadModule = 2;
  const auto& extension = *static_cast<const NvtxExtension*>(module);
  if (extension.module != kPayloadModule || extension.segment_count == 0) return 1;
  const NvtxExtension::Segment& segment = extension.segments[0];
  for (const Entry& entry :
       {Entry{3, &push_payload}, Entry{4, &pop_payload}, Entry{6, &stop_payload}}) {
    if (entry.slot < segment.count) segment.slots[entry.slot] = entry.function;
  }
  return 1;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace ringside::host
