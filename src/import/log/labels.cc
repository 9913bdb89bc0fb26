#include "import/log/labels.h"

#include "base/text.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

// In `shape`, a 9 stands for any digit.
bool has_shape(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() &&
         std::equal(shape.begin(), shape.end(), text.begin(), [](char wanted, char letter) {
           return wanted == '9' ? letter >= '0' && letter <= '9' : letter == wanted;
         });
}

int rank_from(std::string_view digits) {
  const int number = parse_integer<int>(trim(digits)).value_or(-1);
  return is_rank(number) ? number : -1;
}

// Each of these returns the length of its prefix at the start of the line, or 0.

// "  3: " of srun -l, and "node3: " of pdsh.
std::size_t match_colon(std::string_view line, Label& label) {
  const std::size_t end = line.substr(0, 64).find(':');
  if (end == std::string_view::npos || end == 0 ||
      (end + 1 < line.size() && line[end + 1] != ' ')) {
    return 0;
  }
  const std::string_view name = line.substr(0, end);
  if (const int task = rank_from(name); task >= 0) {
    label.task = task;
  } else if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != name.npos ||
             name.find_first_of("0123456789") == name.npos) {
    return 0;
  }
  return std::min(end + 2, line.size());
}

// "[1,3]<stdout>:" of Open MPI, "[3] " of MPICH, "[default3]:" of torchrun, and
// "[pod/name/container] " of kubectl.
std::size_t match_bracket(std::string_view line, Label& label, bool& has_space) {
  const std::size_t end = line.substr(0, 300).find(']');
  if (!line.starts_with('[') || end == std::string_view::npos) return 0;
  const std::string_view inside = line.substr(1, end - 1);
  const std::string_view after = line.substr(end + 1);
  if (const std::size_t stream = after.substr(0, 100).find("<std");
      stream != after.npos && (stream == 0 || after[0] == '[') &&
      after.find(">:", stream) <= stream + 8) {
    label.task = rank_from(inside.substr(inside.rfind(',') + 1));
    has_space = true;
    return end + 1 + after.find(">:", stream) + 2;
  }
  if (inside.starts_with("default") && after.starts_with(':')) {
    label.local_rank = rank_from(inside.substr(7));
    return end + 2;
  }
  if (!after.starts_with(' ') || (rank_from(inside) < 0 && !inside.starts_with("pod/"))) return 0;
  if (rank_from(inside) >= 0) label.task = rank_from(inside);
  return end + 2;
}

// "(Worker pid=123, ip=10.0.0.1) " of Ray.
std::size_t match_ray(std::string_view line, Label& label) {
  const std::size_t end = line.substr(0, 300).find(") ");
  return line.starts_with('(') && end != line.npos && scan(line.substr(0, end), "pid={}", label.pid)
             ? end + 2
             : 0;
}

}  // namespace

Label label_of_file(const Path& path) {
  // A rank's two streams have one label.
  const bool is_stream = path.filename().native().starts_with("std");
  return {(is_stream ? path.parent_path() : path.parent_path() / path.stem()).native(),
          rank_in_name(path), is_stream ? rank_from(path.parent_path().filename().native()) : -1};
}

void take_prefixes(std::string_view& line, Label& label) {
  constexpr int kMostPrefixes = 4;
  bool has_colon = false;
  for (int count = 0; count < kMostPrefixes; ++count) {
    if (has_shape(line, "9999-99-99T99:99:99")) {
      line.remove_prefix(std::min(line.find(' '), line.size() - 1) + 1);
      continue;
    }
    bool has_space = false;
    std::size_t size = match_bracket(line, label, has_space);
    if (size == 0) size = match_ray(line, label);
    if (size == 0 && !std::exchange(has_colon, true)) size = match_colon(line, label);
    if (size == 0) return;
    const std::string_view prefix = line.substr(0, size);
    label.text += '\n';
    label.text += trim(prefix.substr(0, prefix.find("<std")));
    line.remove_prefix(size);
    // Open MPI 5 adds a space, which makes an odd one out of an indentation.
    if (has_space && std::min(line.find_first_not_of(' '), line.size()) % 2 == 1) {
      line.remove_prefix(1);
    }
  }
}

void remove_colours(std::string& line) {
  std::size_t kept = 0;
  for (std::size_t place = 0; place < line.size(); ++place) {
    if (line.compare(place, 2, "\x1b[") == 0) {
      place = std::min(line.find_first_not_of("0123456789;?", place + 2), line.size());
    } else {
      line[kept++] = line[place];
    }
  }
  line.resize(kept);
}

Nanoseconds time_in_line(std::string_view line) {
  const std::size_t colon = line.substr(0, 32).find(':');
  if (colon == line.npos || colon < 2 || !has_shape(line.substr(colon - 2), "99:99:99")) return 0;
  const auto part = [&](std::size_t index) {
    return rank_from(line.substr(colon - 2 + 3 * index, 2));
  };
  // PyTorch takes the fraction from another clock, so that means nothing.
  return ((part(0) * 60 + part(1)) * 60 + part(2) + 1) * kSecond;
}

}  // namespace ringside::importer
