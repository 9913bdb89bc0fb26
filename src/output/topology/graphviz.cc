#include <fmt/format.h>

#include "output/topology/drawing.h"

namespace ringside::topology {
namespace {

std::string label(std::string_view first, std::string_view second = "") {
  if (first.empty()) return "\"\"";
  std::string text;
  for (const char letter :
       escape_xml(first) + (second.empty() ? "" : "<br/>") + escape_xml(second)) {
    text.append(letter == '\\' ? 2 : 1, letter);
  }
  return "<" + text + ">";
}

std::string id_of(int box) { return box < 0 ? "elsewhere" : fmt::format("n{}", box); }

}  // namespace

void write_graphviz(const Exploration& found, std::ostream& out) {
  const Drawing drawing = draw(found);
  out << fmt::format(
             "digraph topology {{\n  label={}; labelloc=t; ranksep=1.2; fontname=Helvetica;\n",
             label(drawing.title, drawing.ring_title))
      << "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica];\n"
      << "  edge [dir=none, color=gray50, fontname=Helvetica, fontsize=10];\n";
  bool has_switch = false;
  for (int index = 0; index < std::ssize(drawing.boxes); ++index) {
    const Drawing::Box& box = drawing.boxes[index];
    out << fmt::format("  n{} [label={}, fillcolor=\"{}\"];\n", index, label(box.name, box.note),
                       fill_of(box.kind));
    if (box.parent >= 0) {
      out << fmt::format("  n{} -> n{} [label={}];\n", box.parent, index, label(box.uplink));
    }
    if (box.links_to_switch == 0) continue;
    has_switch = true;
    out << fmt::format("  n{} -> nvswitch [label=\"{:g}x\", color=\"{}\"];\n", index,
                       box.links_to_switch, kFabricColour);
  }
  if (has_switch) out << "  nvswitch [label=NVSwitch, fillcolor=white];\n";
  for (const auto& [a, b, count] : drawing.fabric_lines) {
    out << fmt::format("  n{} -> n{} [color=\"{}\", penwidth={:g}, constraint=false];\n", a, b,
                       kFabricColour, std::min(count, 4.0));
  }
  bool leaves_host = false;
  for (const auto& [from, to, text] : drawing.ring) {
    leaves_host = leaves_host || from < 0;
    out << fmt::format(
        "  {} -> {} [dir=forward, color=\"{}\", penwidth=2.5, constraint=false, xlabel={}];\n",
        id_of(from), id_of(to), kRingColour, label(text));
  }
  if (leaves_host) {
    out << "  elsewhere [label=\"other hosts\", style=dashed];\n  {rank=sink; elsewhere}\n";
  }
  out << "}\n";
}

}  // namespace ringside::topology
