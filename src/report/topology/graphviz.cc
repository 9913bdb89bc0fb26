#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "report/topology/drawing.h"

namespace ringside::topology {
namespace {

std::string label(std::initializer_list<std::string_view> lines) {
  std::string text;
  for (const std::string_view line : lines) {
    if (!text.empty() && !line.empty()) text += "<br/>";
    for (const char letter : escape_xml(line)) text.append(letter == '\\' ? 2 : 1, letter);
  }
  return text.empty() ? "\"\"" : "<" + text + ">";
}

// Whether over three GPUs are all joined pairwise by equally many links, ignoring a what-if.
bool is_full_mesh(const Drawing& drawing) {
  const std::size_t gpus = std::ranges::count(drawing.boxes, Part::Kind::kGpu, &Drawing::Box::kind);
  std::set<std::pair<int, int>> changed;
  for (const Drawing::Loss& loss : drawing.losses) changed.emplace(loss.a, loss.b);
  std::set<std::pair<int, int>> pairs = changed;
  std::set<double> counts;
  for (const auto& [a, b, count] : drawing.fabric_lines) {
    pairs.emplace(a, b);
    if (!changed.contains({a, b})) counts.insert(count);
  }
  return gpus > 3 && pairs.size() == gpus * (gpus - 1) / 2 && counts.size() == 1;
}

class DotWriter {
 public:
  DotWriter(const Drawing& drawing, std::ostream& out)
      : drawing_(drawing), is_mesh_(is_full_mesh(drawing)), out_(out) {}

  void write() {
    out_ << fmt::format(
                "digraph topology {{\n  label={}; labelloc=t; ranksep=0.7; fontname=Helvetica;\n",
                label({drawing_.title, drawing_.ring_title,
                       is_mesh_ ? drawing_.fabric + " joins every two GPUs" : "",
                       describe_changes(drawing_)}))
         << "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica];\n"
         << "  edge [dir=none, color=gray50, fontname=Helvetica, fontsize=10];\n";
    write_tree();
    write_fabric();
    write_ring();
    out_ << "}\n";
  }

 private:
  // GPUs and NICs stand in one row, in the order of the tree.
  void write_tree() {
    std::vector<std::string> row;
    for (int index = 0; index < std::ssize(drawing_.boxes); ++index) {
      const Drawing::Box& box = drawing_.boxes[index];
      out_ << fmt::format("  n{} [label={}, fillcolor=\"{}\"];\n", index,
                          label({box.name, box.note}), fill_of(box.kind));
      if (box.parent >= 0) {
        out_ << fmt::format("  n{} -> n{} [label={}, weight=50];\n", box.parent, index,
                            label({box.uplink}));
      }
      places_.push_back(row.size());
      if (box.kind == Part::Kind::kGpu || box.kind == Part::Kind::kNic) {
        row.push_back(fmt::format("n{}", index));
      }
    }
    if (row.size() < 2) return;
    out_ << fmt::format("  {{rank=same; {} [style=invis]}}\n", fmt::join(row, " -> "));
  }

  void write_fabric() {
    const std::string lost =
        fmt::format(R"(color="{0}", fontcolor="{0}", style=dashed)", kLossColour);
    const std::string sound = fmt::format(R"(color="{}")", kFabricColour);
    for (int index = 0; index < std::ssize(drawing_.boxes); ++index) {
      const Drawing::Box& box = drawing_.boxes[index];
      if (!box.is_switched()) continue;
      out_ << fmt::format("  n{} -> nvswitch [label={}, {}];\n", index,
                          label({box.describe_links_to_switch()}),
                          box.has_lost_links() ? lost : sound);
    }
    if (std::ranges::any_of(drawing_.boxes, &Drawing::Box::is_switched)) {
      out_ << "  {rank=sink; nvswitch [label=NVSwitch, fillcolor=white]}\n";
    }
    for (const auto& [a, b, count] : drawing_.fabric_lines) {
      if (!is_mesh_) {
        write_arc(a, b, fmt::format("{}, penwidth={:g}", sound, std::min(count, 4.0)), "", false);
      }
    }
    for (const auto& [a, b, text] : drawing_.losses) write_arc(a, b, lost, text, false);
  }

  void write_ring() {
    const std::string style = fmt::format(R"(color="{}", penwidth=2.5)", kRingColour);
    for (const Drawing::Hop& hop : drawing_.ring) {
      if (hop.from >= 0 && hop.to >= 0) {
        write_arc(hop.from, hop.to, style, hop.label, true);
        continue;
      }
      out_ << fmt::format(
          "  {{rank=sink; p{0} [label=\"other hosts\", style=dashed]}}\n"
          "  n{1} -> p{0} [dir={2}, {3}, label={4}];\n",
          points_++, std::max(hop.from, hop.to), hop.from < 0 ? "back" : "forward", style,
          label({hop.label}));
    }
  }

  // Graphviz draws edges within a row on top of each other. So each edge passes through a point
  // below the row, which lies deeper the longer the edge is.
  void write_arc(int from, int to, const std::string& style, const std::string& text,
                 bool has_arrow) {
    const int depth = std::lround(std::sqrt(std::abs(places_[from] - places_[to])));
    const int point = points_++;
    out_ << fmt::format(
        "  p{0} [shape=point, width=0.02, xlabel={1}, fontsize=10, {2}];\n"
        "  n{3} -> p{0} [minlen={5}, {2}];\n  n{4} -> p{0} [minlen={5}, dir={6}, {2}];\n",
        point, label({text}), style, from, to, depth, has_arrow ? "back" : "none");
  }

  const Drawing& drawing_;
  const bool is_mesh_;  // A mesh's lines would hide the ring, so the title says it instead.
  std::ostream& out_;
  std::vector<int> places_;  // Each box's position in the row.
  int points_ = 0;
};

}  // namespace

void write_graphviz(const Exploration& found, std::ostream& out) {
  DotWriter(draw(found), out).write();
}

}  // namespace ringside::topology
