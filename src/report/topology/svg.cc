// The PCI tree hangs from the CPUs, with all devices in one row. The GPUs' own links, and the ring,
// are arcs below that row.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/topology/drawing.h"

namespace ringside::topology {
namespace {

constexpr double kMargin = 30;
constexpr double kHeading = 70;
constexpr double kLine = 18;
constexpr double kSlot = 80;
constexpr double kBoxWidth = 72;
constexpr double kBoxHeight = 36;
constexpr double kLevel = 80;
constexpr double kLeastWidth = 860;
constexpr double kChartHeight = 340;
constexpr double kSwitchDepth = 26;
// A lost link hangs below any ring or link between the same GPUs.
constexpr double kLossStretch = 1.3;

class NodePicture {
 public:
  explicit NodePicture(const Drawing& drawing)
      : drawing_(drawing), x_(drawing.boxes.size()), y_(drawing.boxes.size()) {
    lay_out();
  }

  double width() const { return width_; }
  double bottom() const { return bottom_; }

  void write(std::ostream& out) const {
    for (int box = 0; box < std::ssize(x_); ++box) write_links(box, out);
    write_switch(out);
    write_label(kMargin, kHeading - 4, bold_style("start"), describe_changes(drawing_), out);
    for (const auto& [a, b, count] : drawing_.fabric_lines) {
      write_line(out, R"(<path d="{}" fill="none" stroke="{}" stroke-width="{:g}"/>)",
                 arc(x_[a], x_[b], 1), kFabricColour, std::min(count, 4.0));
    }
    for (const Drawing::Loss& loss : drawing_.losses) write_loss(loss, out);
    for (const Drawing::Hop& hop : drawing_.ring) write_hop(hop, out);
    for (int box = 0; box < std::ssize(x_); ++box) write_box(box, out);
  }

 private:
  void lay_out() {
    const int count = x_.size();
    std::vector<int> depth(count);
    std::vector<std::vector<int>> children(count);
    for (int box = 0; box < count; ++box) {
      const int parent = drawing_.boxes[box].parent;
      if (parent < 0) continue;
      depth[box] = depth[parent] + 1;
      children[parent].push_back(box);
    }
    const int leaves = std::ranges::count_if(
        children, [](const std::vector<int>& below) { return below.empty(); });
    width_ = std::max(kLeastWidth, leaves * kSlot + 2 * kMargin);
    const double slot = (width_ - 2 * kMargin) / leaves;
    const double top = kHeading + (drawing_.changes.empty() ? 0 : kLine);
    row_ = top + std::ranges::max(depth) * kLevel;
    int placed = leaves;
    for (int box = count - 1; box >= 0; --box) {
      const std::vector<int>& below = children[box];
      x_[box] = below.empty() ? kMargin + (--placed + 0.5) * slot
                              : (x_[below.front()] + x_[below.back()]) / 2;
      const Part::Kind kind = drawing_.boxes[box].kind;
      y_[box] =
          kind == Part::Kind::kGpu || kind == Part::Kind::kNic ? row_ : top + depth[box] * kLevel;
      has_switch_ = has_switch_ || drawing_.boxes[box].is_switched();
    }
    double deepest = 0;
    for (const auto& line : drawing_.fabric_lines) {
      deepest = std::max(deepest, depth_of(x_[line.a], x_[line.b]));
    }
    for (const auto& loss : drawing_.losses) {
      deepest = std::max(deepest, kLossStretch * depth_of(x_[loss.a], x_[loss.b]));
    }
    for (const auto& hop : drawing_.ring) {
      if (hop.from >= 0 && hop.to >= 0) {
        deepest = std::max(deepest, 1.1 * depth_of(x_[hop.from], x_[hop.to]));
      }
    }
    switch_y_ = row_ + kBoxHeight + deepest + 24;
    bottom_ = switch_y_ + (has_switch_ ? kSwitchDepth + 16 : 0);
  }

  static double depth_of(double a, double b) { return 4.5 * std::sqrt(std::abs(a - b)); }

  // A cubic curve like this one reaches three quarters of the way to its control points.
  std::string arc(double from, double to, double stretch) const {
    const double top = row_ + kBoxHeight;
    const double control = top + stretch * depth_of(from, to) * 4 / 3;
    return fmt::format("M{0:.1f} {2:.1f}C{0:.1f} {3:.1f} {1:.1f} {3:.1f} {1:.1f} {2:.1f}", from, to,
                       top, control);
  }

  static void write_label(double x, double y, std::string_view style, std::string_view text,
                          std::ostream& out) {
    if (!text.empty()) {
      write_line(out, R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, style, escape_xml(text));
    }
  }

  void write_links(int box, std::ostream& out) const {
    const Drawing::Box& it = drawing_.boxes[box];
    if (it.parent < 0) {
      // CPUs are all joined; a line to the next one stands for that.
      const auto next = std::find_if(drawing_.boxes.begin() + box + 1, drawing_.boxes.end(),
                                     [](const Drawing::Box& b) { return b.parent < 0; });
      if (next == drawing_.boxes.end()) return;
      write_line(out,
                 R"(<path d="M{:.1f} {:.1f}H{:.1f}" stroke="#8a919c" stroke-dasharray="5 4"/>)",
                 x_[box], y_[box] + kBoxHeight / 2, x_[next - drawing_.boxes.begin()]);
      return;
    }
    const double fork = y_[it.parent] + kBoxHeight + 16;
    write_line(out,
               R"(<path d="M{:.1f} {:.1f}V{:.1f}H{:.1f}V{:.1f}" fill="none" stroke="#8a919c"/>)",
               x_[it.parent], y_[it.parent] + kBoxHeight, fork, x_[box], y_[box]);
    write_label(x_[box] + 4, y_[box] - 8, R"(font-size="11" fill="#555c66")", it.uplink, out);
    if (!it.is_switched()) return;
    const std::string line =
        fmt::format("M{:.1f} {:.1f}V{:.1f}", x_[box], row_ + kBoxHeight, switch_y_);
    if (it.links_to_switch > 0) {
      write_line(out, R"(<path d="{}" stroke="{}" stroke-width="3"/>)", line, kFabricColour);
    }
    if (it.has_lost_links()) write_lost_line(line, out);
    write_label(x_[box] + 5, switch_y_ - 5,
                it.has_lost_links() ? bold_style("start") : R"(font-size="11" fill="#555c66")",
                it.describe_links_to_switch(), out);
  }

  void write_switch(std::ostream& out) const {
    if (!has_switch_) return;
    write_line(
        out, R"(<rect x="{}" y="{:.1f}" width="{:.1f}" height="{}" rx="5" fill="{}" stroke="{}"/>)",
        kMargin, switch_y_, width_ - 2 * kMargin, kSwitchDepth, fill_of(Part::Kind::kGpu),
        kFabricColour);
    write_label(width_ / 2, switch_y_ + 17, R"(text-anchor="middle")", "NVSwitch", out);
  }

  static std::string bold_style(std::string_view anchor, std::string_view colour = kLossColour) {
    return fmt::format(R"(text-anchor="{}" font-size="11" font-weight="bold" fill="{}")", anchor,
                       colour);
  }

  static void write_lost_line(const std::string& path, std::ostream& out) {
    write_line(
        out,
        R"(<path class="lost" d="{}" fill="none" stroke="{}" stroke-width="2" stroke-dasharray="6 4"/>)",
        path, kLossColour);
  }

  void write_loss(const Drawing::Loss& loss, std::ostream& out) const {
    const double a = x_[loss.a];
    const double b = x_[loss.b];
    write_lost_line(arc(a, b, kLossStretch), out);
    write_label((a + b) / 2, row_ + kBoxHeight + depth_of(a, b) * kLossStretch + 13,
                bold_style("middle"), loss.label, out);
  }

  static void write_arrow(const std::string& path, std::ostream& out) {
    write_line(
        out,
        R"svg(<path class="ring" d="{}" fill="none" stroke="{}" stroke-width="2.5" marker-end="url(#arrow)"/>)svg",
        path, kRingColour);
  }

  // An arc leaves and arrives on the facing sides of two boxes. The two ends lie at different
  // distances from a box's middle, so that arcs in and out do not meet.
  void write_hop(const Drawing::Hop& hop, std::ostream& out) const {
    const auto style = [](std::string_view anchor) { return bold_style(anchor, kRingColour); };
    if (hop.is_by_switch) {
      // On the side of the link to the switch that the arcs inside the host leave free.
      const bool is_in = hop.from < 0;
      const double x = x_[is_in ? hop.to : hop.from] - (is_in ? 31 : 6);
      const double box = row_ + kBoxHeight;
      write_arrow(
          fmt::format("M{:.1f} {:.1f}V{:.1f}", x, is_in ? switch_y_ : box, is_in ? box : switch_y_),
          out);
      return write_label(x, switch_y_ + kSwitchDepth + 13, style("middle"), hop.label, out);
    }
    if (hop.from < 0) return write_label(x_[hop.to] - 4, row_ - 17, style("end"), "in", out);
    if (hop.to < 0) return write_label(x_[hop.from] - 4, row_ - 5, style("end"), "out", out);
    const double side = x_[hop.from] < x_[hop.to] ? 1 : -1;
    const double from = x_[hop.from] + 11 * side;
    const double to = x_[hop.to] - 24 * side;
    const double stretch = side > 0 ? 0.85 : 1.05;
    write_arrow(arc(from, to, stretch), out);
    write_label((from + to) / 2, row_ + kBoxHeight + depth_of(from, to) * stretch + 13,
                style("middle"), hop.label, out);
  }

  void write_box(int box, std::ostream& out) const {
    constexpr std::size_t kLongestName = 15;
    const Drawing::Box& it = drawing_.boxes[box];
    write_line(
        out,
        R"(<rect x="{:.1f}" y="{:.1f}" width="{}" height="{}" rx="5" fill="{}" stroke="#555c66"><title>{}</title></rect>)",
        x_[box] - kBoxWidth / 2, y_[box], kBoxWidth, kBoxHeight, fill_of(it.kind),
        escape_xml(it.name));
    const std::string name = it.name.size() > kLongestName
                                 ? ".." + it.name.substr(it.name.size() - kLongestName + 2)
                                 : it.name;
    write_label(x_[box], y_[box] + (it.note.empty() ? 22 : 15),
                fmt::format(R"(text-anchor="middle" font-size="{}")", name.size() <= 9    ? 12
                                                                      : name.size() <= 11 ? 10
                                                                                          : 8),
                name, out);
    write_label(x_[box], y_[box] + 29,
                fmt::format(R"(text-anchor="middle" font-size="{}" fill="#555c66")",
                            it.note.size() > 10 ? 9 : 10),
                it.note, out);
  }

  const Drawing& drawing_;
  // The middle of each box's top.
  std::vector<double> x_;
  std::vector<double> y_;
  double width_ = 0;
  double row_ = 0;
  double switch_y_ = 0;
  double bottom_ = 0;
  bool has_switch_ = false;
};

}  // namespace

void write_svg(const Exploration& found, std::ostream& out) {
  const Drawing drawing = draw(found);
  const NodePicture picture(drawing);
  const bool has_chart = found.cluster && found.cluster->ranks() > 1;
  const double height = picture.bottom() + (has_chart ? kChartHeight : 0);
  out << fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1c2128">
<defs><marker id="arrow" viewBox="0 0 10 10" refX="8" refY="5" markerWidth="4.5" markerHeight="4.5" orient="auto"><path d="M0 0L10 5L0 10z" fill="{2}"/></marker></defs>
<rect width="100%" height="100%" fill="#ffffff"/>
<text x="{3}" y="28" font-size="17" font-weight="bold">{4}</text>
<text x="{3}" y="48"><tspan fill="{2}" font-weight="bold">{5}</tspan><tspan dx="18" fill="#555c66">Grey: PCIe, in GB/s.{6}</tspan></text>
)",
      picture.width(), height, kRingColour, kMargin, escape_xml(drawing.title),
      escape_xml(drawing.ring_title),
      drawing.fabric.empty() ? ""
                             : fmt::format(" Green: {}, thicker for more links.", drawing.fabric));
  picture.write(out);
  if (has_chart) {
    write_line(out, R"svg(<g transform="translate({} {:.1f})">)svg", kMargin, picture.bottom());
    write_chart(found, std::min(picture.width(), 1200.0) - 2 * kMargin, kChartHeight, out);
    out << "</g>\n";
  }
  out << "</svg>\n";
}

}  // namespace ringside::topology
