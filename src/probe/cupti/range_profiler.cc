#include "probe/cupti/range_profiler.h"

#include <cstdlib>
#include <utility>

namespace ringside::cupti {
namespace {

template <class Arguments>
Result call_sized(Result (*function)(Arguments*), Arguments& arguments, const auto& last) {
  reinterpret_cast<Preamble&>(arguments).size =
      reinterpret_cast<const char*>(&last + 1) - reinterpret_cast<const char*>(&arguments);
  return function(&arguments);
}

}  // namespace

template <class Arguments>
bool RangeProfiler::call(Result (*function)(Arguments*), Arguments& arguments, const auto& last) {
  const Result result = call_sized(function, arguments, last);
  if (result == kSuccess) return true;
  if (result == kNotPermitted || result == kNotPermittedInVirtualMachine) {
    return give_up(
        "the driver lets only administrators read them. Run with CAP_SYS_ADMIN, or have the module "
        "nvidia loaded with NVreg_RestrictProfilingToAdminUsers=0");
  }
  const char* text = "an unknown error";
  library_->functions.get_result_string(result, &text);
  return give_up(probe::make_path("CUPTI fails with %s. Only one process at a time can read a "
                                  "GPU's counters, and DCGM may be doing so",
                                  text)
                     .data());
}

bool RangeProfiler::give_up(const char* reason) {
  has_failed_ = true;
  sink_->note(probe::make_path("GPU counters are not recorded: %s", reason).data(), true);
  return false;
}

bool RangeProfiler::allocate(Bytes& bytes, std::size_t size) {
  bytes = {size, static_cast<std::uint8_t*>(std::calloc(1, size))};
  return bytes.data != nullptr || give_up("there is no memory for them");
}

bool RangeProfiler::examine_gpu() {
  int device = 0;
  library_->driver.get_device(&device);
  device_ = ask_bus_id(device);
  Preamble nothing;
  ChipName chip{.device = static_cast<std::size_t>(device)};
  Image available{.object = context_};
  if (!call(cupti_->initialize, nothing, nothing.reserved) ||
      !call(cupti_->get_chip_name, chip, chip.name) ||
      !call(cupti_->get_available, available, available.bytes) ||
      !allocate(available_, available.size)) {
    return false;
  }
  chip_ = chip.name;
  available.bytes = available_.data;
  return call(cupti_->get_available, available, available.bytes);
}

std::size_t RangeProfiler::prepare(Pass& pass) {
  NewHost host{.chip = chip_, .available = available_.data};
  if (has_failed_ || !call(cupti_->create_host, host, host.host)) return 0;
  pass.host = host.host;
  NewMetrics metrics{.host = pass.host, .names = pass.names.data(), .count = pass.names.size()};
  ImageSize size{.object = pass.host};
  if (call_sized(cupti_->add_metrics, metrics, metrics.count) != kSuccess ||
      !call(cupti_->get_configuration_size, size, size.size) ||
      !allocate(pass.configuration, size.size)) {
    return 0;
  }
  Image image{.object = pass.host, .size = size.size, .bytes = pass.configuration.data};
  Passes passes{.size = size.size, .configuration = pass.configuration.data};
  const bool is_known = call(cupti_->get_configuration, image, image.bytes) &&
                        call(cupti_->count_passes, passes, passes.count);
  return is_known ? std::max<std::size_t>(passes.count, 1) : 0;
}

void RangeProfiler::release(const Pass& pass) {
  OfObject host{.object = pass.host};
  if (pass.host != nullptr) call_sized(cupti_->destroy_host, host, host.object);
  std::free(pass.configuration.data);
}

void RangeProfiler::add_counter(const char* name) {
  names_[pass_.names.size()] = name;
  Pass joined{std::span(names_).first(pass_.names.size() + 1)};
  const std::size_t needed = prepare(joined);
  release(needed == 1 ? std::exchange(pass_, joined) : joined);
  if (needed == 1 || has_failed_) return;
  const char* format =
      needed == 0
          ? "this GPU has no counter %s. Names are Nsight Compute's, such as dram__bytes_read.sum"
          : "%s is not counted: it does not fit into one run of a kernel, beside any counters "
            "before it";
  sink_->note(probe::make_path(format, name).data(), true);
}

bool RangeProfiler::enable() {
  NewProfiler made{.context = context_};
  if (!call(cupti_->enable, made, made.profiler)) return false;
  profiler_ = made.profiler;
  ResultsSize size{.profiler = profiler_, .names = pass_.names.data(), .count = pass_.names.size()};
  return call(cupti_->get_results_size, size, size.size) && allocate(results_, size.size);
}

void RangeProfiler::open(const Library& library, const gpu::ActivitySink& sink, void* context,
                         std::span<const char* const> wanted) {
  library_ = &library;
  cupti_ = &library.profiler;
  sink_ = &sink;
  context_ = context;
  if (!examine_gpu()) return;
  for (const char* name : wanted) add_counter(name);
  has_failed_ = has_failed_ || pass_.names.empty() || !enable();
}

void RangeProfiler::close() {
  OfObject profiler{.object = profiler_};
  if (profiler_ != nullptr) call_sized(cupti_->disable, profiler, profiler.object);
  release(pass_);
  std::free(results_.data);
  std::free(available_.data);
  *this = {};
}

bool RangeProfiler::start() {
  if (has_failed_) return false;
  const auto [size, bytes] = results_;
  Image results{.object = profiler_, .size = size, .bytes = bytes};
  Configuration configuration{.profiler = profiler_,
                              .size = pass_.configuration.size,
                              .bytes = pass_.configuration.data,
                              .results_size = size,
                              .results = bytes};
  OfObject profiler{.object = profiler_};
  started_ = monotonic_now();
  return call(cupti_->clear_results, results, results.bytes) &&
         call(cupti_->configure, configuration, configuration.target_nesting_level) &&
         call(cupti_->start, profiler, profiler.object);
}

void RangeProfiler::finish(const char* kernel, std::uint64_t correlation) {
  Stop stop{.profiler = profiler_};
  Decoding decoding{.profiler = profiler_};
  RangeCount ranges{.results = results_.data, .results_size = results_.size};
  std::array<double, gpu::kMostCounters> values{};
  Evaluation evaluation{.host = pass_.host,
                        .results = results_.data,
                        .results_size = results_.size,
                        .names = pass_.names.data(),
                        .count = pass_.names.size(),
                        .values = values.data()};
  // A launch that fails leaves no range.
  if (!call(cupti_->stop, stop, stop.is_complete) ||
      !call(cupti_->decode, decoding, decoding.dropped_ranges) ||
      !call(cupti_->count_ranges, ranges, ranges.count) || ranges.count == 0 ||
      !call(cupti_->evaluate, evaluation, evaluation.values)) {
    return;
  }
  for (std::size_t index = 0; index < pass_.names.size(); ++index) {
    sink_->add_counter({started_, correlation, device_, values[index]}, kernel, pass_.names[index]);
  }
}

}  // namespace ringside::cupti
