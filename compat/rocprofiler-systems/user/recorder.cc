#include "recorder.h"

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

#include "open_regions.h"
#include "ringside/ringside.h"
#include "sources.h"

namespace ringside::rocprofsys {
namespace {

enum class Tracing : std::uint8_t { kLikeProcess, kOn, kOff };

[[gnu::tls_model("initial-exec")]] constinit thread_local Tracing thread_tracing{};
std::atomic<bool> process_is_traced = true;
bool records_user = false;

int start_thread_trace() {
  thread_tracing = process_is_traced ? Tracing::kLikeProcess : Tracing::kOn;
  // Ringside's pause covers all threads, so it is lifted, and is_traced() holds the others back.
  if (!process_is_traced) ringside_resume();
  ringside_resume_thread();
  return 0;
}

int stop_thread_trace() {
  thread_tracing = Tracing::kOff;
  ringside_pause_thread();
  return 0;
}

int start_trace() {
  process_is_traced = true;
  ringside_resume();
  return start_thread_trace();
}

int stop_trace() {
  process_is_traced = false;
  if (thread_tracing == Tracing::kOn) thread_tracing = Tracing::kLikeProcess;
  ringside_pause();
  return 0;
}

template <class Number>
Number number_in(const rocprofsys_annotation_t& annotation) {
  Number number;
  std::memcpy(&number, annotation.value, sizeof number);
  return number;
}

void annotate_unsigned(const char* key, std::uint64_t number) {
  if (number <= INT64_MAX) return ringside_annotate_int(key, static_cast<std::int64_t>(number));
  std::array<char, 24> text;
  std::snprintf(text.data(), text.size(), "%" PRIu64, number);
  ringside_annotate_text(key, text.data());
}

void annotate_pointer(const char* key, const void* pointer) {
  std::array<char, 24> text;
  std::snprintf(text.data(), text.size(), "%p", pointer);
  ringside_annotate_text(key, text.data());
}

void annotate(const rocprofsys_annotation_t& one) {
  const char* key = one.name;
  if (key == nullptr || one.value == nullptr) return;
  switch (one.type) {
    case ROCPROFSYS_STRING: return ringside_annotate_text(key, static_cast<const char*>(one.value));
    case ROCPROFSYS_PTR: return annotate_pointer(key, one.value);
    case ROCPROFSYS_INT16: return ringside_annotate_int(key, number_in<std::int16_t>(one));
    case ROCPROFSYS_INT32: return ringside_annotate_int(key, number_in<std::int32_t>(one));
    case ROCPROFSYS_INT64: return ringside_annotate_int(key, number_in<std::int64_t>(one));
    case ROCPROFSYS_UINT16: return annotate_unsigned(key, number_in<std::uint16_t>(one));
    case ROCPROFSYS_UINT32: return annotate_unsigned(key, number_in<std::uint32_t>(one));
    case ROCPROFSYS_UINT64: return annotate_unsigned(key, number_in<std::uint64_t>(one));
    case ROCPROFSYS_SIZE_T: return annotate_unsigned(key, number_in<std::size_t>(one));
    case ROCPROFSYS_FLOAT32: return ringside_annotate_double(key, number_in<float>(one));
    case ROCPROFSYS_FLOAT64: return ringside_annotate_double(key, number_in<double>(one));
    case ROCPROFSYS_VALUE_NONE: return;
    default: return ringside_annotate_text(key, "(of an unknown type)");
  }
}

void annotate_all(const rocprofsys_annotation_t* annotations, std::size_t count) {
  if (annotations == nullptr) return;
  for (const rocprofsys_annotation_t& one : std::span(annotations, count)) annotate(one);
}

int push(const char* name, rocprofsys_annotation_t* annotations, std::size_t count) {
  if (!records_user) return 0;
  OpenRegions* open = OpenRegions::of_this_thread();
  const bool is_wanted = is_traced();
  if (open == nullptr || !open->push(name, nullptr, is_wanted)) return 1;
  if (is_wanted) annotate_all(annotations, count);
  return 0;
}

int pop(const char* name, rocprofsys_annotation_t* annotations, std::size_t count) {
  if (!records_user) return 0;
  OpenRegions* open = OpenRegions::of_this_thread();
  if (open == nullptr || open->take_overflow()) return 1;
  if (OpenRegions::Region* region = open->find(name)) {
    open->end(*region, [&] { annotate_all(annotations, count); });
  } else if (is_traced()) {
    std::array<char, 256> remark;
    std::snprintf(remark.data(), remark.size(), "pop without a push: %s",
                  name != nullptr ? name : "");
    ringside_mark(remark.data());
  }
  return 0;
}

int progress(const char* name, rocprofsys_annotation_t* annotations, std::size_t count) {
  if (!records_user || !is_traced()) return 0;
  ringside_mark(name);
  if (count == 0) return 0;
  // A mark cannot have annotations, so a region of the same name carries them.
  const Region carrier(name);
  annotate_all(annotations, count);
  return 0;
}

template <auto Annotated>
int plain(const char* name) {
  return Annotated(name, nullptr, 0);
}

}  // namespace

rocprofsys_user_callbacks_t recording_callbacks() {
  records_user = has_source("user");
  return {start_trace, stop_trace, start_thread_trace, stop_thread_trace,
          plain<push>, plain<pop>, plain<progress>,    push,
          pop,         progress};
}

bool is_traced() {
  return thread_tracing == Tracing::kLikeProcess ? process_is_traced.load(std::memory_order_relaxed)
                                                 : thread_tracing == Tracing::kOn;
}

bool has_source(const char* name) {
  const char* sources = std::getenv(kSourcesVariable);
  return std::strstr(sources != nullptr ? sources : "user", name) != nullptr;
}

}  // namespace ringside::rocprofsys
