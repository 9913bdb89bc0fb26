#include "topology/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "base/text.h"

namespace ringside::topology {
namespace {

// These change what the library does, but the prediction does not follow them.
constexpr std::array kUnmodelled = {
    "NCCL_COLLNET_ENABLE",  "NCCL_IB_DISABLE",        "NCCL_IB_HCA",
    "NCCL_MAX_CTAS",        "NCCL_MIN_CTAS",          "NCCL_NETDEVS_POLICY",
    "NCCL_NET_FORCE_MERGE", "NCCL_NET_GDR_READ",      "NCCL_NET_MERGE_LEVEL",
    "NCCL_NTHREADS",        "NCCL_NVB_DISABLE",       "NCCL_PAT_ENABLE",
    "NCCL_RINGS_REMAP",     "NCCL_SOCKET_IFNAME",     "NCCL_THREAD_THRESHOLDS",
    "NCCL_TOPO_FILE",       "NCCL_TUNER_PLUGIN",      "RCCL_DISABLE_RAIL_TREES",
    "RCCL_ENABLE_INTRANET", "RCCL_OVERRIDE_ALGO",     "RCCL_OVERRIDE_PROTO",
    "RCCL_TREES",           "RCCL_LL128_FORCE_ENABLE"};

// In the order of Algorithm; the last two are accepted, and never predicted.
constexpr std::array<std::string_view, 7> kAlgorithmWords = {
    "Tree", "Ring", "NVLS", "NVLSTree", "PAT", "CollNetDirect", "CollNetChain"};

class Reader {
 public:
  Reader(const Variables& variables, const Rules& rules, Settings& settings)
      : variables_(variables), rules_(rules), settings_(settings) {}

  std::optional<std::string> text(const std::string& name) {
    const auto found = variables_.find(name);
    if (found == variables_.end() || found->second.empty()) return std::nullopt;
    return settings_.used[name] = found->second;
  }

  std::optional<int> number(const std::string& name) {
    const std::optional<std::string> value = text(name);
    if (!value) return std::nullopt;
    char* end = nullptr;
    const long number = std::strtol(value->c_str(), &end, 0);
    if (end != value->c_str()) return std::clamp(number, -1'000'000L, 1'000'000L);
    ignore(name, "it is not a number");
    return std::nullopt;
  }

  std::optional<bool> is_on(const std::string& name) {
    const std::optional<int> value = number(name);
    return value ? std::optional(*value != 0) : std::nullopt;
  }

  // The libraries take only 1 as "disable".
  std::optional<bool> is_not_disabled(const std::string& name) {
    const std::optional<int> value = number(name);
    if (value && *value != 0 && *value != 1) take_as(name, 0, "only 1 disables");
    return value ? std::optional(*value != 1) : std::nullopt;
  }

  void take_as(const std::string& name, int value, const std::string& reason) {
    settings_.misreadings.push_back(fmt::format("{} takes {}={} as {}, since {}", rules_.name, name,
                                                settings_.used[name], value, reason));
  }

  std::optional<PathType> level(const std::string& name) {
    constexpr std::array kNumbered = {PathType::kLoc, PathType::kPix, PathType::kPxb,
                                      PathType::kPhb, PathType::kSys};
    const std::optional<std::string> value = text(name);
    if (!value) return std::nullopt;
    if (const auto type = path_type_named(*value, rules_)) return type;
    if (const auto old = parse_integer<unsigned>(*value)) return kNumbered[std::min(*old, 4U)];
    ignore(name, "it is not a path type in capitals, such as PXB");
    return std::nullopt;
  }

  // "ring,tree", "^LL128", or by collective: "ring;allreduce:tree".
  Allowed list(const std::string& name, std::span<const std::string_view> words) {
    const std::string value = text(name).value_or("");
    Allowed allowed;
    bool is_first = true;
    for (std::string_view clause : split(value, ';')) {
      const std::size_t colon = clause.find(':');
      if (colon != std::string_view::npos) {
        allowed[find(name, clause.substr(0, colon), kCollectiveNames)] =
            members(name, clause.substr(colon + 1), words);
      } else if (is_first) {
        allowed.fill(members(name, clause, words));
      } else {
        throw std::runtime_error(
            fmt::format("{}: \"{}\" must begin with a collective and a colon", name, clause));
      }
      is_first = false;
    }
    return allowed;
  }

  void ignore(const std::string& name, const std::string& reason) {
    if (!text(name)) return;
    settings_.used.erase(name);
    settings_.ignored[name] = reason;
  }

 private:
  static std::size_t find(const std::string& name, std::string_view word,
                          std::span<const std::string_view> words) {
    for (std::size_t index = 0; index < words.size(); ++index) {
      if (lower_case(words[index]) == lower_case(word)) return index;
    }
    throw std::runtime_error(
        fmt::format("{}: \"{}\" is none of {}", name, word, fmt::join(words, ", ")));
  }

  static std::bitset<8> members(const std::string& name, std::string_view list,
                                std::span<const std::string_view> words) {
    const bool is_negated = list.starts_with('^');
    std::bitset<8> named;
    for (const std::string_view word : split(list.substr(is_negated ? 1 : 0), ',')) {
      named.set(find(name, word, words));
    }
    return is_negated ? ~named : named;
  }

  const Variables& variables_;
  const Rules& rules_;
  Settings& settings_;
};

void read_channel_limits(Reader& read, const Rules& rules, Settings& settings) {
  const auto limit = [&](const char* name, int least) -> std::optional<int> {
    constexpr int kUnset = -2;
    const int value = read.number(name).value_or(kUnset);
    if (value == kUnset) return std::nullopt;
    const int taken = std::clamp(value, least, rules.max_channels);
    if (taken != value) {
      read.take_as(name, taken, fmt::format("it is not from {} to {}", least, rules.max_channels));
    }
    return taken;
  };
  const auto either = [&](const char* name, const char* old_name, int least) {
    const std::optional<int> value = limit(name, least);
    return value ? value : limit(old_name, least);
  };
  settings.min_channels = either("NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS", 0);
  settings.max_channels = either("NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", 1);
}

Shortcuts read_shortcuts(Reader& read) {
  for (const char* name : {"RCCL_DDA_THRESHOLD", "RCCL_DIRECT_ALLGATHER_THRESHOLD",
                           "NCCL_CUMEM_ENABLE", "NCCL_LAUNCH_ORDER_IMPLICIT"}) {
    read.ignore(name, "Ringside does not model it");
  }
  // RCCL registers user buffers by default, which rules out its direct AllGather.
  const bool registers = read.is_on("NCCL_LOCAL_REGISTER").value_or(true);
  return {
      .dda = read.is_on("RCCL_DDA_ENABLE").value_or(true),
      .hierarchical_all_gather = read.number("RCCL_HIERARCHICAL_ALLGATHER").value_or(1) == 1,
      .direct_all_gather =
          !read.is_on("RCCL_DIRECT_ALLGATHER_DISABLE").value_or(false) && !registers,
      .direct_reduce_scatter = !read.is_on("RCCL_DIRECT_REDUCE_SCATTER_DISABLE").value_or(false)};
}

}  // namespace

Settings read_settings(const Variables& variables, const Rules& rules) {
  Settings settings;
  Reader read(variables, rules, settings);
  settings.algorithms = read.list("NCCL_ALGO", kAlgorithmWords);
  settings.protocols = read.list("NCCL_PROTO", kProtocolNames);
  read_channel_limits(read, rules, settings);
  settings.p2p_is_disabled = !read.is_not_disabled("NCCL_P2P_DISABLE").value_or(true);
  settings.p2p_level = settings.p2p_is_disabled ? PathType::kLoc : read.level("NCCL_P2P_LEVEL");
  settings.gpu_direct_level = read.level("NCCL_NET_GDR_LEVEL");
  settings.pxn = read.is_not_disabled("NCCL_PXN_DISABLE");
  settings.network_inside_host = read.is_not_disabled("NCCL_NET_DISABLE_INTRA");
  settings.shared_memory = read.is_not_disabled("NCCL_SHM_DISABLE").value_or(true);
  settings.merge_ports = read.is_on("NCCL_IB_MERGE_NICS").value_or(true);
  settings.graph_file = read.text("NCCL_GRAPH_FILE").value_or("");
  if (const int cross = read.number("NCCL_CROSS_NIC").value_or(2); cross != 2) {
    settings.cross_nic = cross == 1 ? CrossNic::kFreely : CrossNic::kNever;
    if (cross != 0 && cross != 1) read.take_as("NCCL_CROSS_NIC", 0, "it is not 0, 1 or 2");
  }
  if (rules.is_rccl()) {
    settings.rings = read.text("NCCL_RINGS").value_or("");
    settings.recognise_machines = !read.is_on("RCCL_MODEL_MATCHING_DISABLE").value_or(false);
    settings.reverse_odd_nodes = !read.is_on("RCCL_MODEL_REVERSAL_DISABLE").value_or(false);
    if (rules.has_more_shortcuts) settings.shortcuts = read_shortcuts(read);
  } else {
    settings.nvls = read.is_on("NCCL_NVLS_ENABLE").value_or(true);
    read.ignore("NCCL_RINGS", "only RCCL reads it");
    read.ignore("RCCL_MODEL_MATCHING_DISABLE", "only RCCL reads it");
  }
  for (const char* name : kUnmodelled) read.ignore(name, "Ringside does not model it");
  return settings;
}

}  // namespace ringside::topology
