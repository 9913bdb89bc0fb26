// What the SVG and the Graphviz pictures both show: one host, and a ring's path through it.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "report/topology/exploration.h"

namespace ringside::topology {

struct Drawing {
  struct Box {
    Part::Kind kind;
    std::string name;
    std::string note;
    int parent = -1;  // Boxes come after their parents.
    std::string uplink;
    double links_to_switch = 0;
    double links_to_switch_before = 0;

    bool is_switched() const { return links_to_switch > 0 || links_to_switch_before > 0; }
    bool has_lost_links() const { return links_to_switch < links_to_switch_before; }
    // "18x" or "9 of 18"
    std::string describe_links_to_switch() const;
  };
  struct FabricLine {
    int a;
    int b;
    double count;
  };
  // A link between GPUs that a what-if removed or slowed.
  struct Loss {
    int a;
    int b;
    std::string label;
  };
  struct Hop {
    // Indexes of boxes; -1 is a place outside this host.
    int from;
    int to;
    std::string label;
    bool is_by_switch = false;  // To or from another host of the NVLink domain.
  };

  std::string title;
  std::string ring_title;
  std::string fabric;  // The name of the GPUs' links, such as "NVLink".
  std::vector<Box> boxes;
  std::vector<FabricLine> fabric_lines;
  std::vector<Hop> ring;
  std::vector<Loss> losses;
  std::vector<std::string> changes;  // All that a what-if took away, in words.
};

inline constexpr std::string_view kRingColour = "#d55e00";
inline constexpr std::string_view kLossColour = "#9b1fa8";
inline constexpr std::string_view kFabricColour = "#93c7b4";
constexpr std::string_view fill_of(Part::Kind kind) {
  constexpr std::array<std::string_view, 5> kFills = {"#e4e7ec", "#ffffff", "#d3ece1", "#d6e6f7",
                                                      "#f4f0e6"};
  return kFills[index_of(kind)];
}

Drawing draw(const Exploration& found);

// "Removed or slowed: GPU 0 to GPU 1, mlx5_3", or nothing.
std::string describe_changes(const Drawing& drawing);

// Escapes text for XML. Bytes beyond ASCII become "?", since they need not be valid UTF-8.
std::string escape_xml(std::string_view text);

// Bus bandwidth against size, as an SVG group of this size.
void write_chart(const Exploration& found, double width, double height, std::ostream& out);

template <class... Values>
void write_line(std::ostream& out, fmt::format_string<Values...> format, Values&&... values) {
  out << fmt::format(format, std::forward<Values>(values)...) << '\n';
}

}  // namespace ringside::topology
