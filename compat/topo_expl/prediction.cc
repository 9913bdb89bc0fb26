#include "prediction.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "base/environment.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace ringside::topo_expl {
namespace {

using Json = nlohmann::json;

constexpr Nanoseconds kLongestPrediction = 600 * kSecond;

// The table is for float32, at counts of 8 to 2^30. The estimates are for 8 B to 4 GiB.
constexpr std::uint64_t kElementBytes = 4;
constexpr std::uint64_t kSmallest = 8;
constexpr std::uint64_t kLargestCount = std::uint64_t{1} << 30;
constexpr std::uint64_t kLargestEstimate = kLargestCount * kElementBytes;
constexpr std::array<std::string_view, 5> kCollectives = {"AllReduce", "AllGather", "ReduceScatter",
                                                          "Reduce", "Broadcast"};

// For two collectives the count is one rank's slice, and the size is that of all slices.
std::uint64_t bytes_of(std::string_view collective, std::uint64_t count, int ranks) {
  const bool is_sliced = collective == "AllGather" || collective == "ReduceScatter";
  return count * kElementBytes * (is_sliced ? ranks : 1);
}

std::set<std::uint64_t> sizes_for(int ranks) {
  std::set<std::uint64_t> sizes;
  for (std::uint64_t bytes = kSmallest; bytes <= kLargestEstimate; bytes *= 2) sizes.insert(bytes);
  for (std::uint64_t count = kSmallest; count <= kLargestCount; count *= 2) {
    sizes.insert(bytes_of("AllGather", count, ranks));
  }
  return sizes;
}

// The shim is in PREFIX/lib/ringside/compat/bin.
Path ringside_program() {
  const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return (folder / "../../../../bin/ringside").lexically_normal();
}

Json ask_ringside(const Source& source, int nodes, int ranks) {
  const std::string program = ringside_program();
  std::vector<std::string> words = source.arguments();
  words.insert(words.begin(), {program, "topo", "--json", "--as=rccl-2.28"});
  words.push_back(fmt::format("--nodes={}", nodes));
  for (const std::uint64_t bytes : sizes_for(ranks)) {
    words.push_back(fmt::format("--size={}", bytes));
  }
  if (const std::string_view path = variable(kGraphDumpVariable); !path.empty()) {
    words.push_back(fmt::format("--dump-graphs={}", path));
  }
  const std::optional<CommandResult> result =
      run_command({.arguments = words, .timeout = kLongestPrediction});
  if (!result) throw_errno("cannot run " + program);
  if (result->wait_status == 0) return Json::parse(result->output);
  const std::vector<std::string_view> lines = split(result->errors, '\n');
  throw std::runtime_error(lines.empty() ? program + " " + describe_wait_status(result->wait_status)
                                         : std::string(lines.front()));
}

// "0000:1d:00.0" is 0x1d000.
std::uint64_t bus_number(std::string bus_id) {
  std::erase_if(bus_id, [](char letter) { return letter == ':' || letter == '.'; });
  return parse_integer<std::uint64_t>(bus_id, 16).value_or(0);
}

// From the PCI tree, since `gpus` has only rank 0's group where the library splits a host.
void add_gpus(const Json& parts, std::vector<Gpu>& gpus) {
  for (const Json& part : parts) {
    if (part.contains("rank")) {
      gpus.push_back({part["rank"], part.at("dev"), bus_number(part.value("bus_id", ""))});
    }
    if (part.contains("parts")) add_gpus(part["parts"], gpus);
  }
}

void add_choices(const Json& choices, Prediction& prediction) {
  std::map<std::pair<std::string, std::uint64_t>, const Json*> index;
  for (const Json& choice : choices) {
    index[{choice.at("collective").get<std::string>(), choice.at("bytes")}] = &choice;
  }
  for (const std::string_view name : kCollectives) {
    const std::string collective(name);
    for (std::uint64_t count = kSmallest; count <= kLargestCount; count *= 2) {
      const std::uint64_t bytes = bytes_of(collective, count, prediction.ranks());
      const Json& choice = *index.at({collective, bytes});
      prediction.table.push_back({collective, count, bytes, choice.at("algorithm"),
                                  choice.at("protocol"), choice.at("channels")});
    }
  }
  for (std::uint64_t bytes = kSmallest; bytes <= kLargestEstimate; bytes *= 2) {
    const Json& choice = *index.at({"AllReduce", bytes});
    if (choice.at("microseconds").is_null()) continue;
    const Json& method = choice.contains("fastest") ? choice["fastest"] : choice;
    prediction.estimates.push_back(
        {bytes, method.at("algorithm"), method.at("protocol"), choice.at("microseconds")});
  }
}

}  // namespace

Prediction predict(const Model& model, const Source& source, int nodes) {
  Json answer = ask_ringside(source, nodes, nodes * model.gpus);
  if (!answer.contains("ranks")) throw std::runtime_error(source.file.string() + " has no GPUs");
  // People edit the files, and the sizes depend on how many GPUs there turn out to be.
  const int ranks = answer["ranks"];
  if (ranks != nodes * model.gpus) answer = ask_ringside(source, nodes, ranks);
  Prediction prediction;
  prediction.nodes = nodes;
  add_gpus(answer.at("hardware"), prediction.gpus);
  std::ranges::sort(prediction.gpus, {}, &Gpu::rank);
  if (prediction.ranks() != ranks) {
    throw std::runtime_error(source.file.string() + " describes more than one node");
  }
  add_choices(answer.at("choices"), prediction);
  for (const auto& setting : answer.at("settings").items()) {
    prediction.used_settings.push_back(setting.key());
  }
  return prediction;
}

}  // namespace ringside::topo_expl
