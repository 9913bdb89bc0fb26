// What the SVG and the Graphviz pictures both show: one host, and a ring's way through it.
#pragma once

#include <string>
#include <vector>

#include "output/topology/exploration.h"

namespace ringside::topology {

struct Drawing {
  struct Box {
    Part::Kind kind;
    std::string name;
    std::string note;
    int parent = -1;  // Boxes come after their parents.
    std::string uplink;
    double links_to_switch = 0;
  };
  struct FabricLine {
    int a;
    int b;
    double count;
  };
  struct Hop {
    // Boxes. -1 is a place outside this host.
    int from;
    int to;
    std::string label;
  };

  std::string title;
  std::string ring_title;
  std::string fabric;  // What its links are called.
  std::vector<Box> boxes;
  std::vector<FabricLine> fabric_lines;
  std::vector<Hop> ring;
  std::vector<int> ranks;  // In the ring's order.
};

inline constexpr std::string_view kRingColour = "#d55e00";
inline constexpr std::string_view kFabricColour = "#93c7b4";
constexpr std::string_view fill_of(Part::Kind kind) {
  constexpr std::array<std::string_view, 5> kFills = {"#e4e7ec", "#ffffff", "#d3ece1", "#d6e6f7",
                                                      "#f4f0e6"};
  return kFills[index_of(kind)];
}

Drawing draw(const Exploration& found);

// As text in XML. Bytes that need not be UTF-8 become "?".
std::string escape_xml(std::string_view text);

// Bus bandwidth against size, as an SVG group of this size.
void write_chart(const Exploration& found, double width, double height, std::ostream& out);

}  // namespace ringside::topology
